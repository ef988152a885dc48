"""The operator with 10, 100 and 1,000 resources, on a real API server."""
