"""Writes `catalog.lock`, which pins checkpoints and records what loading them showed."""
