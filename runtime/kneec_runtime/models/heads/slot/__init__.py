"""Heads that see one window of every slot at a time."""
