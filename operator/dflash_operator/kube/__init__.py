"""Everything that knows Kubernetes: watching, observing, manifests and applying."""
