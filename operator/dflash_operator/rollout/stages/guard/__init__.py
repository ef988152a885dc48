"""Watches the revisions that are in service, and acts on what goes wrong with them."""
