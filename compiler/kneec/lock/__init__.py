"""`catalog.lock`: the pinned checkpoints, and what was learnt by loading them."""
