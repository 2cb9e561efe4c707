"""Times an OOF run that stores every window count against one that does not, at full windows.

    python -m benchmarks.oof_windows [--encoder resnet18] [--size 224] [--studies 4] [--repeats 2]

The family has a gated attention head, the heavier of the two that run once for each count, and all 62 windows
of a 64-slice stack. The encoder is light: a heavier one would hide the head's extra work better still.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.phantom_project import phantom_project, run_oof
from kneec_runtime.local.stand_ins import write_stand_ins


def timed(spec, every_count, devices):
    """The wall and CPU seconds of the whole run, and the wall seconds after its start-up."""
    started, before = time.perf_counter(), os.times()
    seconds = run_oof(spec, every_count=every_count, devices=devices).seconds
    return time.perf_counter() - started, sum(os.times()[:4]) - sum(before[:4]), seconds.total - seconds.setup


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--studies", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--devices", default="cpu")
    options = parser.parse_args()
    stack = {"recipe": "stack", "slices": [18, 14, 12, 8, 12], "span": [0.02, 0.98], "crop_mm": 140}
    family = {"input": "stack", "encoder": options.encoder, "head": "gated_attention", "seconds_per_study": 1}
    with tempfile.TemporaryDirectory() as name:
        inputs, folder = {"stack": stack | {"size": options.size}}, Path(name)
        spec, _ = phantom_project(folder, inputs, {"net": family}, studies=options.studies, folds=2)
        write_stand_ins(spec.plan(), {part: folder / "weights" / part.file for part in spec.plan().parts})
        runs = {False: [], True: []}
        for every_count in [False, True] * options.repeats:
            runs[every_count].append(timed(spec, every_count, options.devices))
    print(f"{options.encoder} at {options.size} px, {options.studies} studies; the best of {options.repeats}")
    for column, name in enumerate(("whole run", "its CPU time", "after start-up")):
        own, every = (min(run[column] for run in runs[every_count]) for every_count in (False, True))
        print(f"  {name:<15} own count {own:6.2f} s, every count {every:6.2f} s: {every / own - 1:+.1%}")


if __name__ == "__main__":
    main()
