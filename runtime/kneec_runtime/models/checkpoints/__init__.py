"""Loads checkpoints: checks their hashes, unpacks them without running code, and matches their keys."""
