"""Selection and intervals on one core, beside AutoGluon's EnsembleSelection and scipy with scikit-learn.

    python -m venv /tmp/autogluon && /tmp/autogluon/bin/pip install autogluon.core
    python -m benchmarks.selection --autogluon /tmp/autogluon/bin/python [--quick]

The bank is synthetic: 83 families in 13 decode groups, 4,339 studies, 12 findings, two references. A family
costs 11 to 110 minutes, so the cap binds. AutoGluon knows no cap, so held-out AUCs are compared on a second
catalog, whose families are so cheap that it does not. Commands are timed whole, as processes. Needs Linux.

On AMD's Zen 4 the command turns off numpy's slow AVX-512 sort. There, give AutoGluon and this script the same
sort by setting NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512F".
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
import scipy.stats
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.bank_project import bank_project, write_yaml
from kneec.oof.scoring.auc import primary_score
from kneec.oof.scoring.bootstrap import paired_contrast
from kneec.oof.selection.candidates import FindingScorer, packable
from kneec.oof.selection.local_search import UNITS, LocalSearch
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.selector import Selector

CAPS = "240,300,360,420,480,540"
WEIGHTED = ("--per-finding", "--weighted")
PARTS = ("autogluon", "sweep", "bootstrap", "scaling")
# A child's peak memory starts at its parent's, so the command gets a small parent.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def project(folder, families, studies):
    seconds = np.exp(np.random.default_rng(0).uniform(0, np.log(10), families))
    return bank_project(folder, seconds, groups=min(13, families), studies=studies)


def without_cap(catalog):
    content = yaml.safe_load(catalog.read_text())
    for family in content["families"].values():
        family["seconds_per_study"] = 0.01
    return write_yaml(catalog.with_name("cheap.yaml"), **content)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def select(catalog, *options):
    """The result, seconds and peak MB."""
    command = [sys.executable, "-m", "kneec", "select", str(catalog), *options, "--format", "json"]
    output, seconds = timed(subprocess.check_output, [sys.executable, "-c", LAUNCHER, *command], text=True)
    result, _, kibibytes = output.rstrip().rpartition("\n")
    return json.loads(result), seconds, int(kibibytes) * 1024 / 1e6


def show(name, text):
    print(f"  {name:<64}{text}", flush=True)


def candidate_seconds(values, labels):
    """For one finding and reference, over the same 25 greedy steps, with all of the search's bookkeeping."""
    start, candidates = time.perf_counter(), 0
    for finding, columns in enumerate(values):
        scorer = FindingScorer(packable(columns), labels[:, :, finding], [1] * len(labels))
        LocalSearch(Objective([scorer]), (), weighted=True).improve((), range(len(columns)))
        candidates += UNITS * len(columns) * len(labels)
    return (time.perf_counter() - start) / candidates


def against_autogluon(python, catalog, pool):
    bank, folder = pool.bank, catalog.parent
    values = np.stack([bank.values(table).T for table in pool.tables.values()], axis=1)
    labels = np.stack(bank.primary_labels)
    np.savez(folder / "bank.npz", values=values, labels=labels, folds=bank.folds)
    script = Path(__file__).with_name("selection_autogluon.py")
    subprocess.run([python, "-I", script, folder / "bank.npz", folder / "theirs.npz"], check=True)
    theirs = dict(np.load(folder / "theirs.npz"))

    print(f"One candidate's AUC, for one finding and reference (AutoGluon {theirs['version']})")
    show("AutoGluon", f"{theirs['candidate_seconds'] * 1e6:.1f} µs")
    for name, references in (("one reference", labels[:1]), ("two references in one sort", labels)):
        ours = candidate_seconds(values, references)
        show(f"kneec, {name}", f"{ours * 1e6:.1f} µs, {theirs['candidate_seconds'] / ours:.1f}× faster")

    print("Weights by finding: five held-out fits and a final one")
    own = np.mean([primary_score(*pair) for pair in zip(theirs["held_out"], labels[:, None], strict=True)])
    show("AutoGluon, the fits alone", f"{theirs['seconds']:.1f} s")
    show("  held-out AUC, each fit on its own reference", f"{own:.5f}")
    show(
        "  held-out AUC, the two references' fits averaged",
        f"{primary_score(theirs['held_out'].mean(0), labels):.5f}",
    )
    for name, path in (("no binding cap", without_cap(catalog)), ("under the cap", catalog)):
        result, seconds, _ = select(path, *WEIGHTED)
        show(
            f"kneec select {' '.join(WEIGHTED)}, {name}",
            f"{seconds:.1f} s, {theirs['seconds'] / seconds:.1f}× faster",
        )
        show(f"  held-out AUC, with {len(result['families'])} families", f"{result['cross_fitted']:.5f}")


def sweep(catalog):
    result, seconds, megabytes = select(catalog, "--caps", CAPS)
    print("The cross-fitted sweep")
    show(f"kneec select --caps {CAPS}, {len(result['sweep'])} points", f"{seconds:.1f} s, {megabytes:.0f} MB")


def two_arms(pool):
    return [pool.bank.values(table) for table in list(pool.tables.values())[:2]], pool.bank.primary_labels


def interval(arms, labels, resamples):
    contrast, seconds = timed(paired_contrast, [(1, arms[0]), (-1, arms[1])], labels, resamples)
    return contrast.primary, seconds


def against_scipy(pool, resamples, run):
    arms, labels = two_arms(pool)

    def difference(rows):
        aucs = []
        for column, finding in ((each[:, f], f) for each in labels for f in range(each.shape[1])):
            kept = rows[column[rows] >= 0]
            aucs.append([roc_auc_score(column[kept], arm[kept, finding]) for arm in arms])
        return np.subtract(*np.mean(aucs, axis=0))

    options = {"n_resamples": run, "vectorized": False, "method": "percentile", "batch": 100}
    result, slow = timed(scipy.stats.bootstrap, (np.arange(len(arms[0])),), difference, rng=1, **options)
    ours, fast = interval(arms, labels, resamples)
    slow *= resamples / run
    print(f"A paired interval of {resamples:,} resamples")
    name = "scipy with scikit-learn" + (f", scaled up from {run} resamples" if run != resamples else "")
    show(name, "{:.1f} s, [{:+.4f}, {:+.4f}]".format(slow, *result.confidence_interval))
    show("kneec", f"{fast:.2f} s, [{ours.low:+.4f}, {ours.high:+.4f}], {slow / fast:.0f}× faster")


def scaling(catalog, pool, resamples):
    larger = project(catalog.parent / "larger", len(pool.tables), 10 * len(pool.bank.studies))
    print("Ten times the studies")
    (_, seconds, megabytes), (_, more_seconds, more_megabytes) = (
        select(p, *WEIGHTED) for p in (catalog, larger)
    )
    name = f"kneec select {' '.join(WEIGHTED)}"
    show(f"{name}, time", f"{seconds:.1f} to {more_seconds:.1f} s, {more_seconds / seconds:.1f}×")
    show(f"{name}, memory", f"{megabytes:.0f} to {more_megabytes:.0f} MB, {more_megabytes / megabytes:.1f}×")
    pair = Selector(larger, exclude=list(pool.tables)[2:]).pool
    small, large = (min(interval(*two_arms(p), resamples)[1] for _ in range(2)) for p in (pool, pair))
    show("the paired interval, best time of two", f"{small:.2f} to {large:.2f} s, {large / small:.1f}×")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--autogluon", default=sys.executable, help="a Python that has autogluon.core")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scipy-resamples", type=int, default=500, help="all 2000 take minutes")
    parser.add_argument("--quick", action="store_true", help="a tiny bank, to check that this script runs")
    options = parser.parse_args()
    families, studies, resamples = (5, 200, 20) if options.quick else (83, 4339, 2000)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        catalog = project(Path(folder), families, studies)
        pool = Selector(catalog).pool
        print(f"{families} families, {studies:,} studies, 12 findings, two references; one core")
        parts = {
            "autogluon": lambda: against_autogluon(options.autogluon, catalog, pool),
            "sweep": lambda: sweep(catalog),
            "bootstrap": lambda: against_scipy(pool, resamples, min(options.scipy_resamples, resamples)),
            "scaling": lambda: scaling(catalog, pool, resamples),
        }
        for part in options.only:
            parts[part]()


if __name__ == "__main__":
    main()
