"""Runs a plan: finds its mounts, starts the reader and lane processes, and writes the outputs."""
