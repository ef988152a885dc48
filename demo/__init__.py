"""`make demo`: on real vLLM, a drafter loses its config, and the operator keeps the bad setups out of service."""
