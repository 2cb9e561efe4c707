"""The time to load a family's members, as a lane does it and as a notebook does, imports left out.

    python -m benchmarks.loading [--members 10] [--device cpu]

All read the same stand-in files from the page cache. The notebook initialises each model and overwrites it.
The first ratio ends where the notebook does, with the weights in timm's modules, but also hashed. The second
goes on to a ready lane: rewrites, position biases and the start-up check, all of which a GPU would do itself.
"""

import gc

from benchmarks.one_family import one_family, options_of, report, timed
from benchmarks.plain_models import PlainFamily
from kneec_runtime.models.device import open_device
from kneec_runtime.models.encoders.architecture import _skeleton
from kneec_runtime.models.lane import Lane
from kneec_runtime.models.loading import load_members

ROUNDS = 3


def from_scratch(work):
    gc.collect()
    _skeleton.cache_clear()
    return timed(work)[:2]


def main():
    options = options_of(__doc__, members=10, windows=62)
    device = open_device(options.device, options.threads)
    with one_family(options) as (plan, paths):
        family, settings, findings = plan.families[0], plan.groups[0].input, plan.competition.findings
        routes = (
            lambda: PlainFamily(family, settings, paths, findings, device.target),
            lambda: list(load_members(plan, plan.families, paths, device)),
            lambda: Lane(plan, paths, device),
        )
        rounds = [[from_scratch(route) for route in routes] for _ in range(ROUNDS)]
    plain, loaded, ready = (sorted(times)[ROUNDS // 2] for times in zip(*rounds, strict=True))
    for name, ours in (("Weights in place", loaded), ("Lane ready", ready)):
        print(f"{name}, median of {ROUNDS}: ", end="")
        report(options, device, plain, ours)


if __name__ == "__main__":
    main()
