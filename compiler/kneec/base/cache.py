"""Locates kneec's cache folder for the current user."""

from pathlib import Path


def cache_folder(name: str) -> Path:
    """Returns the named subfolder of the user's kneec cache, creating it if needed."""
    import platformdirs  # Commands that cache nothing need not wait for it.

    folder = platformdirs.user_cache_path("kneec") / name
    # It holds private weights and code, and the addresses of unfinished uploads.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
