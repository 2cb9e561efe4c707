"""The time to load a family's members, as a lane does it and as a notebook does, imports left out.

    python -m benchmarks.loading [--members 10] [--device cpu]

Both read the same stand-in files from the page cache. The notebook initialises each model and overwrites it.
The lane also hashes each file and rewrites each encoder. Its start-up check is two forward passes for the
whole family, which take long on a CPU, so the ratio is given with the check and without.
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from unittest import mock

import yaml

from benchmarks.plain_models import PlainFamily
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.models.device import open_device
from kneec_runtime.models.encoders import checks
from kneec_runtime.models.encoders.architecture import _skeleton
from kneec_runtime.models.lane import Lane
from kneec_runtime.plan import BuiltinModel, Competition, Family, Group, Member, Mount, Part, Plan, StackInput


def one_family(encoder, resolution, count):
    mount = Mount(kind="dataset", owner=None, slug="weights")
    members = tuple(
        Member(name=f"net/{index}", checkpoint=Part(source="mine", file=f"net_{index}.pt", mount=mount))
        for index in range(count)
    )
    model = BuiltinModel(encoder=encoder, head="window_attention")
    family = Family(
        name="net", group="stack", model=model, resolution=resolution, windows=62, members=members
    )
    stack = StackInput(slices=(18, 14, 12, 8, 12), span=(0.02, 0.98), crop_mm=140, size=336)
    competition = Competition(**yaml.safe_load((files("kneec") / "data/rsna_knee.yaml").read_text()))
    groups = (Group(name="stack", input=stack),)
    return Plan(
        name="loading", competition=competition, groups=groups, families=(family,), blends=(), cap=540
    )


def timed(work):
    """Wall seconds and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    kept = work()
    seconds = time.perf_counter() - wall, time.process_time() - cpu
    del kept  # freeing the members is no part of loading them
    return seconds


@contextmanager
def clocked(module, name):
    """The wall seconds of each call of a function, which still runs."""
    function, seconds = getattr(module, name), []

    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    with mock.patch.object(module, name, call):
        yield seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--members", type=int, default=10)
    parser.add_argument("--encoder", default="coatnet_rmlp_2_rw_384")
    parser.add_argument("--resolution", type=int, default=384)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    device = open_device(options.device, options.threads)
    plan = one_family(options.encoder, options.resolution, options.members)
    family, settings, findings = plan.families[0], plan.groups[0].input, plan.competition.findings
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: Path(folder) / part.file for part in plan.parts}
        write_stand_ins(plan, paths)
        _skeleton.cache_clear()  # writing the stand-ins must not give the lane a head start
        plain = timed(lambda: PlainFamily(family, settings, paths, findings, device.target))
        with clocked(checks, "plain_features") as before, clocked(checks, "disagreement") as after:
            ours = timed(lambda: Lane(plan, paths, device))
    check = sum(before + after)
    print(f"{options.members} × {options.encoder} on {device.name}, {options.threads} threads")
    for name, (wall, cpu) in (("plain", plain), ("kneec", ours)):
        print(f"  {name}  {wall:6.2f} s  ({cpu:.2f} s of CPU)")
    print(
        f"  {plain[0] / ours[0]:.1f}× as fast; {plain[0] / (ours[0] - check):.1f}× without the check of {check:.2f} s"
    )


if __name__ == "__main__":
    main()
