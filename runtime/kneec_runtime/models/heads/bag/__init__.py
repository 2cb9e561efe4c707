"""Heads that see all windows of a study at once."""
