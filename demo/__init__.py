"""The founding incident, played on real vLLM: `make demo`."""
