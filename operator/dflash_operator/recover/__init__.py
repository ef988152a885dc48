"""Rebuilds a drafter's lost config.json. What measures needs PyTorch, an optional extra; only cli/ imports this."""
