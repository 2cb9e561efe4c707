"""Watches the memory of a process and all its children."""

import time
from contextlib import suppress

import psutil


def peak_tree_bytes(process, interval=0.05):
    """Waits for a `Popen`. Returns the highest sum of resident memory that its tree reached."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (root, *root.children(recursive=True))))
        time.sleep(interval)
    return peak
