"""Installs the user's own code and wheels for a run, and imports their plug-ins."""

from kneec_runtime.plugins.importing import error_with_traceback, load_plugin, user_traceback

__all__ = ["error_with_traceback", "load_plugin", "user_traceback"]
