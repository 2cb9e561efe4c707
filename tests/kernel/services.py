"""A service for worker processes that misbehaves on request."""

import os
import signal
import subprocess
import threading
import time
from pathlib import Path


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


def deadlock():
    threading.Event().wait()


def spin():
    while True:
        pass


def cuda_fault():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")


FAULTS = {fault.__name__: fault for fault in (stop, deadlock, spin, cuda_fault)}


def once(marker, fault):
    """Only the first process that comes here has the fault."""
    if fault and not Path(marker).exists():
        Path(marker).touch()
        FAULTS[fault]()


class Service:
    def __init__(self, marker=None, fault=None):
        once(marker, fault)

    def ready(self):
        return os.getpid()

    def answer(self, marker, fault, payload=b""):
        once(marker, fault)
        return 42

    def compute(self, seconds):
        """One long operation."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass
        return 42

    def wait_in_steps(self, seconds):
        """Uses next to no CPU, like a lane that waits for its GPU."""

        def first():
            time.sleep(0.1)

        def second():
            time.sleep(0.1)

        for step in [first, second] * round(seconds / 0.2):
            step()
        return 42

    def throw(self, error):
        raise error

    def variable(self, name):
        return os.environ[name]


class Compiling:
    """Starts a process that never ends, as a hung C compiler does, and then dies or goes on."""

    def ready(self):
        pass

    def start_child(self, pid_file, dies):
        if not pid_file.exists():
            pid_file.write_text(str(subprocess.Popen(["sleep", "60"]).pid))
            if dies:
                os._exit(1)
