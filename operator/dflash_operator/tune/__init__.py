"""Finds the fastest number of speculative tokens, by starting an engine at a few counts and predicting the rest."""
