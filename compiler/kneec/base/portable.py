"""Relative paths and suggested commands that are right on Windows as well as on Linux and macOS."""

import os
import shlex
import sys
from pathlib import Path


def relative_path(path: Path | str, start: Path | str = ".") -> str:
    """Returns `path` relative to `start`, with forward slashes so that a file which stores it is portable.

    The result is absolute if the two are on different Windows drives, where no relative path exists.
    """
    try:
        text = os.path.relpath(path, start)
    except ValueError:
        text = str(Path(path).absolute())
    return text.replace(os.sep, "/")


def command_line(*words: Path | str) -> str:
    """Quotes a command so that the user can paste it into their shell."""
    texts = [str(word) for word in words]
    if sys.platform == "win32":  # cmd.exe does not understand the single quotes of `shlex`.
        from subprocess import list2cmdline

        return list2cmdline(texts)
    return shlex.join(texts)
