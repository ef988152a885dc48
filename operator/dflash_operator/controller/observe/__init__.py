"""Turns Kubernetes objects into the planner's view of the world. It calls nothing."""
