"""Selects the best ensemble on the OOF bank that fits a time cap."""
