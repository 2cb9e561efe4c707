"""Utilities for every layer: errors, files, git, text, and YAML that remembers its line numbers."""
