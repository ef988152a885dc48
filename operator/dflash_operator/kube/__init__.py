"""The one Kubernetes client, shared by the operator and the kubectl plugin."""
