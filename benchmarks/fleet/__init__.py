"""The operator with 10, 100 and 1,000 resources, half of them monitors, on a real API server."""
