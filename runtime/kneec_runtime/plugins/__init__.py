"""Puts a user's own code and wheels in place, and imports their plug-ins."""

from kneec_runtime.plugins.importing import explain, load_plugin, user_traceback

__all__ = ["explain", "load_plugin", "user_traceback"]
