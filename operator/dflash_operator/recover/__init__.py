"""Rebuilds a drafter's lost config.json. Measuring needs PyTorch, an optional extra, so only cli/ imports this."""
