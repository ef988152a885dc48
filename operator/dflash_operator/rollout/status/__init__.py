"""Derives the status, its conditions and Events from the planned state."""
