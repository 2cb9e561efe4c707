"""A plan's members run as a good public notebook runs them: `python -m benchmarks.notebook PLAN.json`.

Each device has a process with a copy of every model and an equal share of the studies. Loader processes on
all cores read ahead of it, one group at a time. It takes the kernel's three variables.
"""

import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.plain_loader import load
from benchmarks.plain_models import PlainFamily
from kneec_runtime.engine.machine import input_folder, output_folder, read_machine
from kneec_runtime.engine.mounts import find_competition, find_parts
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.plan import Plan


class Volumes(torch.utils.data.Dataset):
    def __init__(self, plan, studies):
        self.plan, self.studies, self.data = plan, studies, find_competition(input_folder(), plan)

    def __len__(self):
        return len(self.studies)

    def __getitem__(self, index):
        cv2.setNumThreads(1)
        split, study = self.plan.task.split, self.studies[index]
        return {group.name: load(self.data, split, study, group.input) for group in self.plan.groups}


def lane(plan, device, studies, cores):
    """Predictions [study, member, finding], and the seconds that they took once the models were loaded."""
    torch.set_num_threads(cores)
    torch.backends.cudnn.benchmark = True
    paths, findings = find_parts(input_folder(), plan), plan.competition.findings
    families = [PlainFamily(f, plan.group_of(f).input, paths, findings, device) for f in plan.families]
    started, rows = time.monotonic(), []
    loader = torch.utils.data.DataLoader(
        Volumes(plan, studies), None, num_workers=cores, collate_fn=dict, multiprocessing_context="fork"
    )
    for volumes in loader:
        rows.append([p for plain in families for p in plain.predict(*volumes[plain.family.group]).values()])
    return rows, time.monotonic() - started


def main():
    plan = Plan.model_validate_json(Path(sys.argv[1]).read_bytes())
    machine = read_machine(plan.accelerator.devices)
    listed = list_studies(find_competition(input_folder(), plan), plan.competition, plan.task.split)
    shares = np.array_split([study.uid for study in listed[: plan.task.limit]], len(machine.devices))
    os.environ["OMP_NUM_THREADS"] = str(machine.lane_threads)
    with ProcessPoolExecutor(len(shares), multiprocessing.get_context("fork")) as pool:
        jobs = [
            pool.submit(lane, plan, device, share.tolist(), machine.lane_threads)
            for device, share in zip(machine.devices, shares, strict=True)
        ]
        results = [job.result() for job in jobs]
    output_folder().mkdir(parents=True, exist_ok=True)
    predictions = np.array([row for rows, _ in results for row in rows]).swapaxes(0, 1)
    np.savez(output_folder() / "members.npz", predictions=predictions)
    seconds = {"studies": max(seconds for _, seconds in results)}
    (output_folder() / "receipt.json").write_text(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main()
