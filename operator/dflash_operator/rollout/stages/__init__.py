"""The work of a rollout, one file for each stage."""
