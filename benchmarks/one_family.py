"""A plan of one family with stand-in weights, and the options and clock of the benchmarks that time it."""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import yaml

from benchmarks.frozen import VIT_EMBEDDING, freeze, with_stages
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.plan import BuiltinModel, Competition, Family, Group, Member, Mount, Part, Plan, StackInput


def options_of(description, *, members, windows):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--members", type=int, default=members)
    parser.add_argument("--windows", type=int, default=windows)
    parser.add_argument("--encoder", default="coatnet_rmlp_2_rw_384")
    parser.add_argument("--resolution", type=int, default=384)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--compiled", action="store_true", help="the lane uses torch.compile")
    parser.add_argument("--frozen", type=int, help="first blocks of a ViT that are equal in all members")
    parser.add_argument("--quick", action="store_true", help="a tiny encoder on one thread")
    if parser.parse_args().quick:
        parser.set_defaults(members=2, encoder="test_resnet", resolution=64, threads=1)
    return parser.parse_args()


@contextmanager
def one_family(options):
    """The plan, and the path of each part."""
    mount = Mount(kind="dataset", owner=None, slug="weights")
    family = Family(
        name="net",
        group="stack",
        model=BuiltinModel(encoder=options.encoder, head="window_attention"),
        resolution=options.resolution,
        windows=options.windows,
        route="compiled" if options.compiled else None,
        members=tuple(
            Member(name=f"net/{index}", checkpoint=Part(source="mine", file=f"net_{index}.pt", mount=mount))
            for index in range(options.members)
        ),
    )
    stack = StackInput(slices=(18, 14, 12, 8, 12), span=(0.02, 0.98), crop_mm=140, size=336)
    competition = Competition(**yaml.safe_load((files("kneec") / "data/rsna_knee.yaml").read_text()))
    groups = (Group(name="stack", input=stack),)
    plan = Plan(name="timed", competition=competition, groups=groups, families=(family,), blends=(), cap=540)
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: Path(folder) / part.file for part in plan.parts}
        write_stand_ins(plan, paths)
        yield with_frozen_blocks(plan, paths, options.frozen) if options.frozen else plan, paths


def with_frozen_blocks(plan, paths, blocks):
    """Gives every member the first one's embedding and first blocks, and lets the lock find that."""
    prefixes = (*VIT_EMBEDDING, *(f"blocks.{index}." for index in range(blocks)))
    first, *others = paths.values()
    for path in others:
        freeze(first, path, prefixes)
    return plan.model_copy(update={"families": (with_stages(plan, plan.families[0], paths),)})


def timed(work):
    """Wall seconds, CPU seconds and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return time.perf_counter() - wall, time.process_time() - cpu, result


def report(options, device, plain, ours):
    print(f"{options.members} × {options.encoder} on {device.name}, {options.threads} threads")
    for name, (wall, cpu, *_) in (("plain", plain), ("kneec", ours)):
        print(f"  {name}  {wall:6.2f} s  ({cpu:.2f} s of CPU)")
    print(f"  {plain[0] / ours[0]:.2f}× as fast")
