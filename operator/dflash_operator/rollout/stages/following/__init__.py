"""Brings in new drafter checkpoints when drafter.followInterval is set."""
