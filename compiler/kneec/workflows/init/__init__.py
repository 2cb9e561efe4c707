"""Starts a user's own project."""
