"""A model in an OCI registry: an artifact pushed with oras, a ModelPack artifact, or an image for KServe."""
