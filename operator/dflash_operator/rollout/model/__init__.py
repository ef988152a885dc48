"""What the planner reads and returns: stored revisions, the observed cluster, and actions."""
