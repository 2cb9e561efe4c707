"""Wall time of the compiler's commands as whole processes, beside a Python that does nothing.

    python -m benchmarks.commands [--other PATH] [--families 83] [--repeats 15] [--quick]

The large project has five locked members a family, each with a hash and stage digests, and is a git
repository with one family added since `main`. Its OOF tables are locked but absent, as in a pull request.
The busy project is the same with every checkpoint retrained, a weight for each family in each finding,
and ten more specs that the new lock affects. With `--other`, another checkout of kneec, such as the last
release, takes turns with this one on the same files.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from kneec.spec.catalog import load_catalog
from kneec.spec.lock_schema import Lock, LockedFamily, Pin, geometry_of, model_digest, part_name
from kneec_runtime.plan import Compute, digest

HERE = Path(__file__).resolve().parents[1]
KNEEC = [sys.executable, "-m", "kneec"]
STAGES = 14
OTHER_SPECS = 10
TARGET_SECONDS = 0.5


def write_large_project(folder, count):
    names = [f"family_{index:02}" for index in range(count)]
    slots = {"recipe": "slots", "slices": 12, "span": [0.2, 0.8], "size": 224}
    families = {
        name: {
            "input": f"slots_{index % 6}",
            "encoder": "resnet10t",
            "head": "slot_attention",
            "windows": 3,
            "source": "mine",
            "checkpoints": f"{name}_f{{fold}}.pt",
            "folds": 5,
            "oof": f"oof/{name}.csv",
        }
        for index, name in enumerate(names)
    }
    catalog = {
        "inputs": {f"slots_{index}": {**slots, "crop_mm": 120 + 5 * index} for index in range(6)},
        "sources": {"mine": {"local": "weights"}},
        "families": families,
        "references": {"labels": "labels.csv"},
    }
    (folder / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    (folder / "catalog.lock").write_text(made_up_lock(load_catalog(folder / "catalog.yaml")).text())
    spec = folder / "large.yaml"
    spec.write_text(yaml.safe_dump({"families": names[1:], "reducer": "rank"}))
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        git(folder, *command)
    spec.write_text(yaml.safe_dump({"families": names, "reducer": "prob"}))


def make_busy(folder):
    catalog = load_catalog(folder / "catalog.yaml")
    names = list(catalog.families)
    for index in range(OTHER_SPECS):
        (folder / f"other_{index}.yaml").write_text(
            yaml.safe_dump({"families": names[index % 2 :][:5], "reducer": "prob"})
        )
    git(folder, "add", "other_*")
    git(folder, "commit", "-m", "Add specs")
    (folder / "catalog.lock").write_text(made_up_lock(catalog, "retrained").text())
    weights = {
        finding: {name: 1 + (row * column) % 17 for row, name in enumerate(names)}
        for column, finding in enumerate(catalog.competition.findings, 1)
    }
    (folder / "large.yaml").write_text(
        yaml.safe_dump({"families": names, "reducer": "prob", "per_finding": weights})
    )


def git(folder, *arguments):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def made_up_lock(catalog, salt=""):
    compute = Compute(
        stage_gmac=(0.08,) * STAGES, stage_parameters=(350_000,) * STAGES, activation_values=2**21
    )
    locked = {}
    for name, family in catalog.families.items():
        parts = [member.checkpoint for member in family.members]
        locked[name] = LockedFamily(
            checkpoints={part.file: Pin(sha256=digest(salt + part.file), size=20_000_000) for part in parts},
            geometry=geometry_of(catalog.groups[family.group].input, family.resolution),
            model=model_digest(family),
            compute=compute,
            stages={
                part_name(part): " ".join(digest(f"{salt}{part.file}{stage}")[:16] for stage in range(STAGES))
                for part in parts
            },
            oof={file: digest(file) for file in catalog.oof_files(name)},
        )
    return Lock(families=locked)


def seconds(checkout, command, folder):
    """Wall and CPU."""
    paths = os.pathsep.join(str(checkout / part) for part in ("compiler", "runtime", "templates"))
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, check=True, capture_output=True
    )
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    for written in (folder / "build", folder.with_name("new")):
        shutil.rmtree(written, ignore_errors=True)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--other", type=Path, help="another checkout of kneec, such as the last release")
    parser.add_argument("--families", type=int, default=83)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--quick", action="store_true", help="a smoke run, whose figures mean nothing")
    options = parser.parse_args()
    if options.quick:
        options.families, options.repeats = 4, 1
    checkouts = [HERE, options.other.resolve()] if options.other else [HERE]
    with tempfile.TemporaryDirectory() as scratch:
        # An installed package has its bytecode, whatever this shell says of writing it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(scratch, "bytecode"))
        pair, large, busy = (Path(scratch, name) for name in ("pair", "large", "busy"))
        shutil.copytree(checkouts[-1] / "specs", pair)  # A later kneec reads an earlier one's examples.
        large.mkdir()
        write_large_project(large, options.families)
        make_busy(shutil.copytree(large, busy))
        size = f"{options.families} families"
        cases = {
            "python -c pass": ([sys.executable, "-c", "pass"], pair),
            "--help": ([*KNEEC, "--help"], pair),
            "init": ([*KNEEC, "init", "../new"], pair),
            "pair: build": ([*KNEEC, "build", "pair_prob.yaml"], pair),
            "pair: plan": ([*KNEEC, "plan", "pair_prob.yaml"], pair),
            "pair: diff": ([*KNEEC, "diff", "pair_rank.yaml", "pair_prob.yaml"], pair),
            f"{size}: build": ([*KNEEC, "build", "large.yaml"], large),
            f"{size}: plan": ([*KNEEC, "plan", "large.yaml"], large),
            f"{size}: diff REV:path": ([*KNEEC, "diff", "main:large.yaml", "large.yaml"], large),
            f"{size}: diff --base": ([*KNEEC, "diff", "--base", "main", "--format", "markdown"], large),
            "busy: diff REV:path": ([*KNEEC, "diff", "main:large.yaml", "large.yaml"], busy),
            "busy: diff --base": ([*KNEEC, "diff", "--base", "main", "--format", "markdown"], busy),
        }
        # In turns, so that a busy moment falls on all alike; the first round warms the caches.
        times = {(name, checkout): [] for name in cases for checkout in checkouts}
        for _ in range(options.repeats + 1):
            for (name, checkout), own in times.items():
                own.append(seconds(checkout, *cases[name]))
    medians = {
        key: [statistics.median(kind) for kind in zip(*own[1:], strict=True)] for key, own in times.items()
    }
    heading = f"{f'median of {options.repeats}':32}{'wall, s':>9}{'CPU, s':>9}{'× Python':>10}"
    print(heading + (f"{'wall ÷ other':>14}{'CPU ÷ other':>13}" if options.other else ""))
    for name in cases:
        wall, cpu = medians[name, HERE]
        row = f"{name:32}{wall:9.3f}{cpu:9.3f}{wall / medians['python -c pass', HERE][0]:10.1f}"
        if options.other:
            other_wall, other_cpu = medians[name, checkouts[-1]]
            row += f"{wall / other_wall:14.2f}{cpu / other_cpu:13.2f}"
        if name.startswith(size):
            row += f"  {'under' if wall < TARGET_SECONDS else 'OVER'} {TARGET_SECONDS} s"
        print(row)


if __name__ == "__main__":
    main()
