"""Times `select --tune-windows` on a large synthetic bank, beside `select` alone.

    python -m benchmarks.window_selection [--families 83] [--studies 4339] [--folder DIR] [SELECT OPTIONS]

Every family has 62 window counts, which takes 1.1 GB of disk at the default size. Commands are timed whole,
as processes. The bank is made up, so its scores only show that the search works.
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

from benchmarks.bank_project import add_window_counts, bank_project
from benchmarks.processes import peak_tree_bytes


def project(folder, families, studies):
    random = np.random.default_rng(0)
    seconds = np.exp(random.uniform(0, np.log(10), families))
    catalog = bank_project(folder, seconds, groups=8, slices=(18, 14, 12, 8, 12), studies=studies)
    add_window_counts(catalog, random.uniform(1, 4, families))


def select(folder, options):
    command = [sys.executable, "-m", "kneec", "select", "--format", "json", *options]
    with tempfile.TemporaryFile() as output:
        started, before = time.perf_counter(), os.times()
        peak = peak_tree_bytes(subprocess.Popen(command, cwd=folder, stdout=output))
        wall, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
        output.seek(0)
        result = json.load(output)
    print(
        f"{' '.join(['select', *options])}: {wall:.1f} s ({cpu:.1f} CPU), {peak / 1e6:.0f} MB; "
        f"{len(result['families'])} families, {result['minutes']:.0f} minutes, "
        f"cross-fitted {result['cross_fitted']:.4f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--families", type=int, default=83)
    parser.add_argument("--studies", type=int, default=4339)
    parser.add_argument("--folder", type=Path, help="keeps the bank here, or uses the one that is here")
    options, select_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if not (folder / "catalog.yaml").exists():
            project(folder, options.families, options.studies)
        select(folder, select_options)
        select(folder, ["--tune-windows", *select_options])


if __name__ == "__main__":
    main()
