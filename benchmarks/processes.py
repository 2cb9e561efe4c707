"""Watches the memory of a process and all its children."""

import time
from contextlib import suppress
from pathlib import Path

import psutil


def in_memory_file_bytes(pid):
    """The kernel's study buffers, which count in no process's resident memory."""
    files = Path(f"/proc/{pid}/fd").glob("*")
    return sum(file.stat().st_size for file in files if str(file.readlink()).startswith("/memfd:"))


def peak_tree_bytes(process, interval=0.05):
    """Waits for a `Popen`. Returns the highest sum of memory that its tree reached."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            resident = sum(one.memory_info().rss for one in (root, *root.children(recursive=True)))
            peak = max(peak, resident + in_memory_file_bytes(root.pid))
        time.sleep(interval)
    return peak
