"""Submits a finished kernel version to the competition."""
