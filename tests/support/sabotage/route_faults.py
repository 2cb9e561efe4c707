"""Faults in an encoder's routes, planted in a lane that `as_on_a_gpu` has set up.

Each family under test has its own resolution, by which an encoder's first stage tells which faults it has.
The compiler and the clock are replaced, so that no test waits for either or depends on a timing.
"""

import multiprocessing
import os
import signal
import time

import torch

from kneec_runtime.models.encoders.encoder import Stage
from kneec_runtime.models.routes import compiler, selection


def plant(faults_by_resolution, streaming):
    lane = multiprocessing.current_process().name

    def faults(values):
        named = faults_by_resolution.get(str(values.shape[-1]), ()) if values.shape[1] == 3 else ()
        return {fault.removesuffix(f" in {lane}") for fault in named}

    def compiled(module, values):
        planted = faults(values)
        if "compiler fails" in planted or ("compiled code fails later" in planted and streaming):
            raise RuntimeError("planted failure")
        if "compiler crashes" in planted or ("compiled code crashes later" in planted and streaming):
            os.kill(os.getpid(), signal.SIGKILL)
        if "compiler hangs" in planted:
            time.sleep(3600)
        return module(values) * (-1 if "compiler is wrong" in planted else 1)

    def best_seconds(encoder, images, _device):
        slow = not encoder.compiled or "compiler is slow" in faults(images)
        return len(images) * (0.1 if slow else 0.05)

    run, trial = Stage.run, compiler.TorchCompiler.trial

    def faulty_run(stage, values, **options):
        planted, result = faults(values), run(stage, values, **options)
        if result.dtype != torch.float16:
            return result
        flat = (values.amax((2, 3)) == values.amin((2, 3))).all(1).view(-1, 1, 1, 1)
        dark = (values.mean((1, 2, 3)) < 0).view(-1, 1, 1, 1)
        if "rewrite is wrong on a blank window" in planted and not stage.autocast:
            return torch.where(flat & dark, 5 - result, result)
        if "saturated window overflows" in planted:
            return torch.where(flat & ~dark, torch.nan, result)
        return result * torch.nan if "studies overflow" in planted and streaming else result

    def impatient_trial(self, name, limit_seconds):
        """Only the compilation that will hang gets a short limit."""
        resolution = name.partition("@")[2].split()[0]
        hangs = f"compiler hangs in {lane}" in faults_by_resolution.get(resolution, ())
        return trial(self, name, 0.5 if hangs else limit_seconds)

    torch.compile = lambda *_, **__: compiled
    selection.best_seconds, Stage.run, compiler.TorchCompiler.trial = (
        best_seconds,
        faulty_run,
        impatient_trial,
    )
