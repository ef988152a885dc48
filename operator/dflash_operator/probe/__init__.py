"""Talks to a running engine: scraping and the trial."""
