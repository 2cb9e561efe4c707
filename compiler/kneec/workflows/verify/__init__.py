"""Proves that the kernel reproduces the predictions on which a family was chosen."""
