"""Reads Kubernetes objects, as people write them or as the API server returns them."""
