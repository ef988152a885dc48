"""Real servers for models to come from, on loopback: an S3 store and an OCI registry."""
