"""Times `score` and `diff` on a large OOF bank, beside another checkout of kneec if one is given.

    python -m benchmarks.large_bank [--other PATH] [--families 120 830] [--studies 6000]

The bank is synthetic, with two references. `score` takes a spec of all the families, and `diff` compares that
with a spec of all but one. Commands are timed whole, as processes. The other checkout runs only at the first
size, on the same files, and the two must report the same figures.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.bank_project import bank_project, write_yaml

COMMANDS = {"score": ["score", "every.yaml"], "diff": ["diff", "fewer.yaml", "every.yaml"]}


def project(folder, families, studies):
    bank_project(folder, [0.01] * families, studies=studies)
    names = [f"f{index}" for index in range(families)]
    write_yaml(folder / "every.yaml", families=names, reducer="prob")
    write_yaml(folder / "fewer.yaml", families=names[1:], reducer="prob")


def timed(checkout, folder, command):
    """The command's figures, its wall seconds and its CPU seconds."""
    paths = os.pathsep.join(str(checkout / part) for part in ("compiler", "runtime", "templates"))
    started, before = time.perf_counter(), os.times()
    output = subprocess.check_output(
        [sys.executable, "-m", "kneec", *COMMANDS[command], "--format", "json"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths},
    )
    wall, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
    return figures(json.loads(output), command), wall, cpu


def figures(result, command):
    if command == "diff":
        return [result["auc"][key] for key in ("delta", "low", "high")]
    (spec,) = result["specs"]
    keys = ("standalone", "correlation", "leave_one_out")
    return [spec["primary"], *(family[key] for family in spec["families"] for key in keys)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--other", type=Path, help="another checkout of kneec, such as the last release")
    parser.add_argument("--families", type=int, nargs="+", default=[120, 830])
    parser.add_argument("--studies", type=int, default=6000)
    options = parser.parse_args()
    here = Path(__file__).resolve().parents[1]
    for families in options.families:
        is_first = families == options.families[0]
        print(f"{families} families, {options.studies:,} studies", flush=True)
        with tempfile.TemporaryDirectory() as name:
            project(Path(name), families, options.studies)
            for command in COMMANDS if is_first else ["score"]:
                ours, wall, cpu = timed(here, name, command)
                line = (
                    f"  {command:<6}{wall:5.1f} s ({cpu:.1f} CPU), {1000 * wall / families:.1f} ms a family"
                )
                if options.other and is_first:
                    theirs, other_wall, other_cpu = timed(options.other.resolve(), name, command)
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)
                    line += f"; the other {other_wall:.1f} s ({other_cpu:.1f} CPU)"
                    line += f", {other_wall / wall:.1f}× as long"
                print(line, flush=True)


if __name__ == "__main__":
    main()
