"""Calibrates on this machine, then compares planned time and memory with runs that calibration never saw.

`python -m benchmarks.calibration`. The runs differ from the calibration's in roster, windows, members, number
of studies and the studies themselves.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.processes import peak_tree_bytes
from benchmarks.studies import write_repeated_phantoms
from kneec.cost.estimate import estimate
from kneec.cost.memory import GIB
from kneec.render.kernel import render_kernel
from kneec.spec.spec import load_spec
from kneec.workflows.run.workspace import default_devices, workspace

CATALOG = """
inputs:
  stack64: {recipe: stack, slices: [18, 14, 12, 8, 12], span: [0.02, 0.98], crop_mm: 140, size: 336}
  stack80: {recipe: stack, slices: [22, 18, 15, 10, 15], span: [0.02, 0.98], crop_mm: 140, size: 336}
  slots12: {recipe: slots, slices: 12, span: [0.2, 0.8], crop_mm: 130, size: 336}
sources:
  mine: {local: weights}
families:
  tiny: {input: stack64, encoder: resnet10t, resolution: 64, head: window_attention, windows: 6,
         source: mine, checkpoints: "tiny{fold}.pt", folds: 1}
  tiny80: {like: tiny, input: stack80, checkpoints: "tiny80{fold}.pt"}
  tiny_slots: {like: tiny, input: slots12, head: slot_attention, windows: 1, checkpoints: "slots{fold}.pt"}
  resnet: {like: tiny, encoder: resnet50, resolution: 160, windows: 8, checkpoints: "r{fold}.pt", folds: 3}
  convnext: {like: resnet, input: stack80, encoder: convnext_tiny, resolution: 128, checkpoints: "c{fold}.pt"}
  dino: {like: tiny_slots, encoder: vit_small_patch14_dinov2, resolution: 112, windows: 2,
         checkpoints: "dino{fold}.pt", folds: 5}
"""
CASES = {
    "reading-bound, one input": ({"families": ["tiny"], "windows": {"tiny": 2}}, 200),
    "reading-bound, three inputs": ({"families": ["tiny", "tiny80", "tiny_slots"]}, 90),
    "ResNet-50, twice the windows": ({"families": ["resnet"], "windows": {"resnet": 16}}, 22),
    "DINOv2-small, five folds": ({"families": ["dino"]}, 18),
    "ConvNeXt and ResNet-50": ({"families": ["convnext", "resnet"], "windows": {"convnext": 5}}, 26),
    "three encoders, few studies": ({"families": ["convnext", "dino", "tiny"]}, 6),
}


def write_spec(folder, keys):
    (folder / "trial.yaml").write_text(yaml.safe_dump(keys | {"reducer": "prob"}))
    return folder / "trial.yaml"


def measure(spec, count, seed, devices):
    """Wall seconds and peak bytes of the rendered kernel."""
    with workspace() as space:
        plan = space.stand_in(spec.catalog, spec.plan(), phantoms=0, seed=0)
        write_repeated_phantoms(space.data(plan), plan.competition, count, seed)
        (space.root / "kernel.py").write_text(render_kernel(plan))
        settings = {"KNEEC_INPUT": "input", "KNEEC_OUTPUT": "output", "KNEEC_DEVICES": devices}
        command, started = [sys.executable, "kernel.py"], time.monotonic()
        kernel = subprocess.Popen(
            command, cwd=space.root, env=os.environ | settings, stdout=subprocess.DEVNULL
        )
        peak = peak_tree_bytes(kernel, interval=0.2)
        assert kernel.returncode == 0
        return time.monotonic() - started, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=100, help="for the studies of the runs")
    options, devices = parser.parse_args(), default_devices()
    with tempfile.TemporaryDirectory(prefix="kneec-calibration-") as temporary:
        folder = Path(temporary)
        (folder / "catalog.yaml").write_text(CATALOG)
        command = [sys.executable, "-m", "kneec", "calibrate", write_spec(folder, {"families": "all"})]
        subprocess.run(command + ["--studies", "2"] * options.quick, check=True, stdout=sys.stderr)
        (folder / "catalog.yaml").write_text(CATALOG + "profile: profile.yaml\n")
        print(
            "| Run | Studies | Planned s | Wall s | Error | Planned GiB | Peak GiB | Error |\n"
            + "|---" * 8
            + "|"
        )
        errors = []
        for seed, (name, (keys, count)) in enumerate(CASES.items(), start=options.seed):
            spec, count = load_spec(write_spec(folder, keys)), 2 if options.quick else count
            cost = estimate(spec.plan(), spec.catalog.profile, count)
            seconds, peak = measure(spec, count, seed, devices)
            errors.append((cost.total * 60 / seconds - 1, cost.host_gib * GIB / peak - 1))
            print(
                f"| {name} | {count} | {cost.total * 60:.1f} | {seconds:.1f} | {errors[-1][0]:+.0%} "
                f"| {cost.host_gib:.2f} | {peak / GIB:.2f} | {errors[-1][1]:+.0%} |",
                flush=True,
            )
    times, memories = ([abs(error) for error in column] for column in zip(*errors, strict=True))
    print(f"\nMedian error in time {statistics.median(times):.1%}; largest in memory {max(memories):.0%}")


if __name__ == "__main__":
    main()
