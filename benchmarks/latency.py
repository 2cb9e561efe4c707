"""Shows whether reading hides behind the lanes when every open takes 10 ms: `python -m benchmarks.latency`.

The real kernel reads full-size phantoms. Its two lanes stand in for T4s: they sleep for the time that the
built-in profile gives each case's members, and so leave the cores to the readers, as a GPU would.
"""

import argparse
import os
import tempfile
from pathlib import Path

import yaml

from benchmarks.studies import write_repeated_phantoms
from kneec.cost.estimate import plan_charges
from kneec.spec.spec import load_spec
from kneec.workflows.run.workspace import workspace

CATALOG = Path(__file__).parents[1] / "specs/catalog.yaml"
# Families, and studies. One member leaves the least time to hide behind.
CASES = {"one Raptor member": (["raptor_v5"], 120), "the pair": (["gated80", "coupled64"], 12)}
SLOW_MOUNT = """
import os, sys, time

def wait(event, arguments):
    if event in ("open", "os.scandir") and "_series/" in str(arguments[0]):
        time.sleep(0.010)

sys.addaudithook(wait)
"""
SLEEPER = """
import time
import torch

class Sleeper(torch.nn.Linear):
    def forward(self, batch):
        time.sleep(self.seconds)
        return super().forward(batch.images.mean().view(1, 1))

def build(context):
    model = Sleeper(1, len(context.findings))
    model.seconds = context.options["seconds"]
    return model
"""


def spec_in(folder, families, catalog):
    (folder / "latency.yaml").write_text(
        yaml.safe_dump({"families": families, "reducer": "prob", "catalog": catalog})
    )
    return load_spec(folder / "latency.yaml")


def sleeping_spec(folder, families):
    """The families' inputs, each under a model that only takes their time."""
    real = spec_in(folder, families, str(CATALOG))
    plan = real.plan()
    seconds = sum(charge.lane_seconds for charge in plan_charges(plan, real.catalog.profile).values())
    inputs = {group.name: group.input.model_dump(mode="json") for group in plan.groups}
    model = {"model": "sleeper.py:build", "options": {"seconds": seconds / len(inputs)}, "source": "here"}
    model |= {"windows": 1, "resolution": 16, "seconds_per_study": 1}
    sleepers = {name: model | {"input": name, "checkpoints": f"{name}.pt"} for name in inputs}
    catalog = {"inputs": inputs, "sources": {"here": {"local": "."}}, "families": sleepers}
    (folder / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    (folder / "sleeper.py").write_text(SLEEPER)
    return spec_in(folder, list(inputs), "catalog.yaml"), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    print("| Case | Studies | Lane s a study | Reader s a study | Lanes wait |\n|---|---|---|---|---|")
    for name, (families, count) in CASES.items():
        with tempfile.TemporaryDirectory(prefix="kneec-latency-") as temporary, workspace() as space:
            folder, count = Path(temporary), 2 if options.quick else count
            spec, seconds = sleeping_spec(folder, families)
            plan = space.stand_in(spec.catalog, spec.plan(), phantoms=0, seed=0)
            write_repeated_phantoms(space.data(plan), plan.competition, count, seed=31)
            (folder / "sitecustomize.py").write_text(SLOW_MOUNT)
            os.environ["PYTHONPATH"] = temporary
            receipt = space.run(plan, folder / "out", "cpu,cpu", lambda _: None)
        waited = sum(lane.waiting_seconds for lane in receipt.lanes)
        share = waited / (waited + sum(lane.busy_seconds for lane in receipt.lanes))
        reading = sum(receipt.seconds.reading.values()) / count
        print(f"| {name} | {count} | {seconds:.1f} | {reading:.2f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
