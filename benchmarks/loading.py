"""The time to load a family's members, as a lane does it and as a notebook does, imports left out.

    python -m benchmarks.loading [--members 10] [--device cpu]

Both read the same stand-in files from the page cache. The notebook initialises each model and overwrites it.
The lane also hashes each file and rewrites each encoder. Its start-up check is two forward passes for the
whole family, which take long on a CPU, so the ratio is given with the check and without.
"""

import time
from contextlib import contextmanager
from unittest import mock

from benchmarks.one_family import one_family, options_of, report, timed
from benchmarks.plain_models import PlainFamily
from kneec_runtime.models.device import open_device
from kneec_runtime.models.encoders import checks
from kneec_runtime.models.encoders.architecture import _skeleton
from kneec_runtime.models.lane import Lane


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
    options = options_of(__doc__, members=10, windows=62)
    device = open_device(options.device, options.threads)
    with one_family(options) as (plan, paths):
        family, settings, findings = plan.families[0], plan.groups[0].input, plan.competition.findings
        _skeleton.cache_clear()  # writing the stand-ins must not give the lane a head start
        plain = timed(lambda: PlainFamily(family, settings, paths, findings, device.target))[:2]
        with clocked(checks, "plain_features") as before, clocked(checks, "disagreement") as after:
            ours = timed(lambda: Lane(plan, paths, device))
    check = sum(before + after)
    report(options, device, plain, ours)
    print(f"  {plain[0] / (ours[0] - check):.2f}× without the check of {check:.2f} s")


if __name__ == "__main__":
    main()
