"""Times the kernel's reading beside the plain loader: `python -m benchmarks.reading`.

Both read the same phantom studies from a warm page cache, one after the other in this process, with their
arithmetic on one thread. CPU seconds cover all threads. Every volume is compared as it is made.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np
import yaml

from benchmarks.plain_loader import load
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.plan import Competition, Group, SlotsInput, StackInput

STACK64 = StackInput(slices=(18, 14, 12, 8, 12), span=(0.02, 0.98), crop_mm=140, size=336)
STACK80 = StackInput(slices=(22, 18, 15, 10, 15), span=(0.02, 0.98), crop_mm=140, size=336)
SLOTS12 = SlotsInput(slices=12, span=(0.2, 0.8), crop_mm=130, size=336)
CASES = {"the pair": (STACK64, STACK80), "stack + slots": (STACK64, SLOTS12), "slots": (SLOTS12,)}


@contextmanager
def timed(totals):
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    totals.update(cpu=time.process_time() - cpu, wall=time.perf_counter() - wall)


def compare(root, studies, inputs):
    """Seconds of the plain loader and of kneec, and the largest difference and share of moved pixels."""
    plain, ours, levels, moved = Counter(), Counter(), 0, 0.0
    with StudyReader([Group(name=str(index), input=one) for index, one in enumerate(inputs)]) as reader:
        for study in studies:
            with timed(plain):
                expected = [load(root, "test", study.uid, settings)[0] for settings in inputs]
            with timed(ours):
                reading = reader.read(study)
            for volume, pixels in zip(reading.volumes.values(), expected, strict=True):
                difference = np.abs(volume.pixels.astype(np.int16) - pixels)
                levels, moved = max(levels, difference.max()), max(moved, np.mean(difference > 0))
    return plain, ours, levels, moved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="below 1 shrinks the phantoms")
    options = parser.parse_args()
    competition = Competition(**yaml.safe_load((files("kneec") / "data/rsna_knee.yaml").read_text()))
    with tempfile.TemporaryDirectory(prefix="kneec-reading-") as folder:
        root = Path(folder)
        write_phantoms(root, competition, options.studies, seed=options.seed, scale=options.scale)
        studies, sizes = (
            list_studies(root, competition, "test"),
            [f.stat().st_size for f in root.rglob("*.dcm")],
        )
        count = len(studies)
        print(
            f"{count} studies of {len(sizes) / count:.0f} files and {sum(sizes) / count / 1e6:.0f} MB each\n"
        )
        print(
            "| Inputs | Seconds a study | Plain | kneec | Ratio | Worst volume |\n|---|---|---|---|---|---|"
        )
        for name, inputs in CASES.items():
            plain, ours, levels, moved = compare(root, studies, inputs)
            for clock in ("cpu", "wall"):
                print(
                    f"| {name} | {clock} | {plain[clock] / count:.3f} | {ours[clock] / count:.3f} "
                    f"| {plain[clock] / ours[clock]:.1f}× | {levels} level, {moved:.3%} of pixels |"
                )


if __name__ == "__main__":
    main()
