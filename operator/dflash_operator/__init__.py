"""A Kubernetes operator that keeps bad speculative-decoding setups out of service."""
