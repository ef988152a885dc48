"""The pure planner: (resource, observed, now) -> (actions, status)."""
