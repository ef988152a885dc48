"""Reads an engine's arguments as its own parser would, from tables that hack/flag_tables.py generates."""
