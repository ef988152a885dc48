"""Builders of Kubernetes objects. They call nothing."""
