"""Runs rendered kernels and the notebook on the same studies and weights, and prints their times.

`python -m benchmarks.race FOLDER [DATA]`, where `benchmarks.kernel` has filled the folder. It needs the
runtime but not the compiler, and so runs on Kaggle.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kneec_runtime.engine.mounts import find_competition
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import competition_folder, mount_folder


def mount(root, plan, data):
    """`data` holds the competition as Kaggle's mount does. Without it there are phantoms."""
    write_stand_ins(
        plan, {part: mount_folder(root, part.mount, "local") / part.mounted_file for part in plan.parts}
    )
    folder = competition_folder(root, plan.competition.slug)
    if data:
        folder.parent.mkdir(parents=True)
        folder.symlink_to(find_competition(data.resolve(), plan))
    else:
        write_phantoms(folder, plan.competition, plan.task.limit, seed=27, split="train")


def timed(arguments, root):
    """Wall seconds, the receipt, and the predictions."""
    output = Path(tempfile.mkdtemp(dir=root))
    places = {"KNEEC_INPUT": str(root), "KNEEC_OUTPUT": str(output)}
    started = time.monotonic()
    subprocess.run([sys.executable, *arguments], env=os.environ | places, stdout=sys.stderr, check=True)
    seconds = time.monotonic() - started
    return (
        seconds,
        json.loads((output / "receipt.json").read_text()),
        np.load(output / "members.npz")["predictions"],
    )


def race(folder, data):
    plan = Plan.model_validate_json((folder / "plan.json").read_bytes())
    with tempfile.TemporaryDirectory(prefix="kneec-race-") as name:
        root = Path(name)
        mount(root, plan, data)
        # The notebook goes last, so any cache is warm in its favour.
        ours = {script.stem: timed([script], root) for script in sorted(folder.glob("*.py"), reverse=True)}
        wall, receipt, expected = timed(["-m", "benchmarks.notebook", folder / "plan.json"], root)
    studies, streaming = plan.task.limit, receipt["seconds"]["studies"]
    lanes = ", ".join(f"{lane['name']} {lane['precision']}" for lane in ours["kneec"][1]["lanes"])
    print(f"\n{folder.name}: {len(plan.members)} members, {studies} studies, on {lanes}")
    print("| Route | Wall s | Ratio | s a study after set-up | Ratio | Largest difference |")
    print("|---" * 6 + "|")
    print(f"| notebook | {wall:.1f} | | {streaming / studies:.2f} | | |")
    for route, (seconds, receipt, found) in ours.items():
        own = receipt["seconds"]["studies"]
        whole, each = (
            f"{seconds:.1f} | {wall / seconds:.2f}x",
            f"{own / studies:.2f} | {streaming / own:.2f}x",
        )
        taken = {record["route"] for lane in receipt["lanes"] for record in lane["routes"].values()}
        route = f"{route} (took {', '.join(sorted(taken))}; set-up {receipt['seconds']['setup']:.1f} s)"
        print(f"| {route} | {whole} | {each} | {np.abs(found - expected).max():.1e} |", flush=True)


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).iterdir()):
        race(each, Path(sys.argv[2]) if sys.argv[2:] else None)
