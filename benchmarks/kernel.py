"""Times the whole kernel beside a plain notebook, with stand-in weights: `python -m benchmarks.kernel`.

It uses up to two GPUs, or else two CPU lanes. `--kaggle OWNER` writes the same benchmark as a Kaggle kernel,
which times real training studies on two T4s and leaves its tables in the log.
"""

import argparse
import base64
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import get_args

import kneec_runtime
from kneec.render.kernel import KERNEL, METADATA, PLAN, kernel_metadata, render_kernel
from kneec.spec.spec import load_spec
from kneec.workflows.run.tasks import task_plan, with_first_members
from kneec.workflows.run.workspace import default_devices, marked_synthetic
from kneec_runtime.plan import Route

HERE = Path(__file__).parent
SPECS = [HERE.parent / "specs" / name for name in ("pair_prob.yaml", "first_trial.yaml")]
ON_KAGGLE = '''"""kneec's whole-kernel benchmark. The archive holds its source; the tables are in the log."""
import base64, io, os, subprocess, sys, tarfile, tempfile

ARCHIVE = {archive!r}
with tempfile.TemporaryDirectory() as folder:
    tarfile.open(fileobj=io.BytesIO(base64.b64decode(ARCHIVE))).extractall(folder, filter="data")
    data = os.environ.get("KNEEC_INPUT", "/kaggle/input")
    subprocess.run([sys.executable, "-m", "benchmarks.race", "entries", data], cwd=folder, check=True)
'''


def with_route(plan, route):
    families = tuple(family.model_copy(update={"route": route}) for family in plan.families)
    return plan.model_copy(update={"families": families})


def write_entry(folder, plan, routes):
    """One kernel that chooses its own routes, and one for each pinned route."""
    folder.mkdir()
    (folder / PLAN).write_text(plan.model_dump_json())
    for name, entry in {"kneec": plan, **{route: with_route(plan, route) for route in routes}}.items():
        (folder / f"{name}.py").write_text(render_kernel(entry))


def write_for_kaggle(entries, plan, owner, output):
    packed = io.BytesIO()
    folders = {"entries": entries, "benchmarks": HERE, "kneec_runtime": Path(kneec_runtime.__file__).parent}
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for name, folder in folders.items():
            archive.add(folder, name, filter=lambda item: None if "__pycache__" in item.name else item)
    bare = plan.model_copy(update={"name": "kneec-benchmark", "families": ()})
    output.mkdir(parents=True, exist_ok=True)
    (output / KERNEL).write_text(ON_KAGGLE.format(archive=base64.b64encode(packed.getvalue())))
    (output / METADATA).write_text(json.dumps(kernel_metadata(bare, owner), indent=2))
    print(f"send it with: kaggle kernels push -p {output}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", type=Path, default=SPECS)
    parser.add_argument("--studies", type=int, help="default: 40 on GPUs, 2 on the CPU")
    parser.add_argument("--members", type=int, help="of each family; default: all on GPUs, 1 on the CPU")
    parser.add_argument("--devices", help="as KNEEC_DEVICES")
    parser.add_argument(
        "--routes",
        nargs="*",
        choices=get_args(Route),
        help="also pinned; default: eager and compiled on GPUs",
    )
    parser.add_argument("--kaggle", metavar="OWNER", help="only write the benchmark as a Kaggle kernel")
    parser.add_argument("--output", type=Path, default=Path("build/kneec-benchmark"), help="for --kaggle")
    options = parser.parse_args()
    devices = "cuda" if options.kaggle else options.devices or default_devices()
    on_gpu = "cuda" in devices
    routes = ["eager", "compiled"] if on_gpu and options.routes is None else options.routes or []
    with tempfile.TemporaryDirectory(prefix="kneec-entries-") as entries:
        for path in options.specs:
            plan = task_plan(load_spec(path), "rehearse", options.studies or (40 if on_gpu else 2))
            plan = with_first_members(plan, options.members or (len(plan.members) if on_gpu else 1))
            write_entry(Path(entries, path.stem), marked_synthetic(plan, real=()), routes)
        if options.kaggle:
            write_for_kaggle(entries, plan, options.kaggle, options.output)
        else:
            command = [sys.executable, "-m", "benchmarks.race", entries]
            subprocess.run(command, cwd=HERE.parent, env=os.environ | {"KNEEC_DEVICES": devices}, check=True)


if __name__ == "__main__":
    main()
