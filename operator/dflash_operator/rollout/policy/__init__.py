"""Decides which revision should serve, by which thresholds, and where."""
