"""One file an engine: its arguments, its metrics and what each version can do."""
