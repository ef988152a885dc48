"""Model sources, repo listings, configs and tensor headers, and the store."""
