"""Checks that replies are what the target would have written with no speculation."""
