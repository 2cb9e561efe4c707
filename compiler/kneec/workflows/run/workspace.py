"""Runs a kernel in a temporary folder that is laid out like Kaggle's input folder."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from kneec.base.errors import CheckError, InputError
from kneec.base.writing import refuse_overwrite, write_file
from kneec.render.kernel import KERNEL, PLAN, render
from kneec.spec.catalog import Catalog
from kneec.workflows.results.receipts import find_receipt, read_receipt
from kneec.workflows.run.jobs import python_process, require_runtime, run_job
from kneec.workflows.run.tasks import suffixed
from kneec.workflows.run.weights import locate_wheels, on_disk
from kneec_runtime.plan import Competition, Family, Part, Plan
from kneec_runtime.plan.jobs import Job
from kneec_runtime.plan.layout import RECEIPT, competition_folder, mount_folder
from kneec_runtime.plan.receipt import Receipt

Listener = Callable[[str], None]


@dataclass(frozen=True)
class Workspace:
    """A temporary folder in which data and weights are linked where the kernel would find them on Kaggle."""

    root: Path

    def data(self, plan: Plan) -> Path:
        """Returns the folder in which the kernel looks for the competition's data."""
        return competition_folder(self.root / "input", plan.competition.slug)

    def mount_data(self, plan: Plan, given: Path) -> None:
        _link(self.data(plan), find_data(given, plan.competition, *plan.series_tables))

    def mount_weights(self, paths: Mapping[Part, Path]) -> None:
        for link, path in {self.mounted(part): path for part, path in paths.items()}.items():
            _link(link, path)

    def stand_in(self, catalog: Catalog, plan: Plan, *, phantoms: int, seed: int) -> Plan:
        """Makes up phantom studies and any missing weights, and returns the plan marked as synthetic."""
        real = {part: path for part in plan.attached if (path := on_disk(catalog, part))}
        self.mount_weights(real)
        marked = marked_synthetic(plan, real)
        absent = tuple((part, self.mounted(part)) for part in marked.parts if part not in real)
        for _, path in absent:
            path.parent.mkdir(parents=True, exist_ok=True)
        run_job(
            Job(
                kind="synthesize",
                plan=marked,
                paths=absent,
                real=tuple(real.items()),
                wheels=locate_wheels(catalog),
                data=self.data(plan),
                count=phantoms,
                seed=seed,
            )
        )
        return marked

    def run(self, plan: Plan, output: Path, devices: str, listener: Listener) -> Receipt:
        """Runs the same script that `kneec build` writes, and passes each line of its log to `listener`."""
        files = render(plan)
        write_file(self.root / KERNEL, files[KERNEL])
        write_file(output / PLAN, files[PLAN])
        (output / RECEIPT).unlink(missing_ok=True)
        environment = os.environ | {
            "KNEEC_INPUT": str(self.root / "input"),
            "KNEEC_OUTPUT": str(output.resolve()),
            "KNEEC_DEVICES": devices,
            "PYTHONIOENCODING": "utf-8",
        }
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A plug-in must not find files in the user's working folder that it would lack on Kaggle.
        with python_process(self.root / KERNEL, cwd=self.root, env=environment, **streams) as process:
            for line in process.stdout or ():
                listener(line.rstrip("\n"))
            status = process.wait()
        if not (output / RECEIPT).exists():
            raise CheckError(f"the kernel ended with status {status} before it wrote a receipt")
        receipt = read_receipt(output)
        if status:
            raise CheckError(f"the run failed: {receipt.error}")
        return receipt

    def mounted(self, part: Part) -> Path:
        """Returns the path at which the kernel looks for a part's file."""
        return mount_folder(self.root / "input", part.mount, account="local") / part.mounted_file


def find_data(given: Path, competition: Competition, *tables: str) -> Path:
    """Returns the folder that holds one of `tables`: `given`, or the competition's folder inside it."""
    for folder in (given, competition_folder(given, competition.slug), given / competition.slug):
        if any((folder / table).is_file() for table in tables):
            return folder
    help = "name the folder that holds the competition's tables"
    raise InputError(f"{given} has no {' or '.join(tables)}", help=help)


@contextmanager
def workspace() -> Iterator[Workspace]:
    """Yields an empty Workspace, and deletes it when the block ends."""
    require_runtime()
    with tempfile.TemporaryDirectory(prefix="kneec-") as folder:
        yield Workspace(Path(folder))


def check_output(folder: Path, *, force: bool) -> None:
    """Refuses an output folder in which a run would overwrite files that no earlier kneec run wrote."""
    ours = re.compile(r"submission\.csv|members\.npz|receipt\.json|plan\.json|oof_.*\.csv")
    present = sorted(path for path in folder.glob("*") if ours.fullmatch(path.name))
    if force or not present or find_receipt(folder):
        return
    try:
        Plan.model_validate_json((folder / PLAN).read_bytes())
    except (OSError, ValidationError):
        raise refuse_overwrite(present[0], "no kneec run wrote it") from None


def default_devices(studies: int | None = None) -> str:
    """Returns the default `--devices`: up to two GPUs, or else two CPU lanes. One study gets one lane."""
    count = 0
    if shutil.which("nvidia-smi"):
        script = "import torch; print(torch.cuda.device_count())"
        answer = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
        count = int(answer.stdout) if answer.stdout.strip().isdigit() else 0
    devices = ("cpu,cpu", "cuda:0", "cuda:0,cuda:1")[min(count, 2)]
    return devices.partition(",")[0] if studies == 1 else devices


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target.resolve())


def marked_synthetic(plan: Plan, real: Container[Part]) -> Plan:
    """Returns the plan renamed as synthetic.

    Each member whose weights are not in `real` is listed as a stand-in.
    """
    made_up = [name for part, names in plan.parts.items() if part not in real for name in names]
    members = [member for family in plan.steps_and_families for member in family.members]
    return plan.with_models(lambda family: _unpin_absent(family, real)).model_copy(
        update={
            "name": suffixed(plan.name, "synthetic"),
            "stand_ins": tuple(member.name for member in members if member.name in made_up),
            "synthetic": True,
        }
    )


def _unpin_absent(family: Family, real: Container[Part]) -> Family:
    def unpinned(part: Part) -> Part:
        return part if part in real else part.model_copy(update={"sha256": None, "size": None})

    members = tuple(
        member
        if all(part in real for part in family.parts(member))
        else member.model_copy(update={"checkpoint": unpinned(member.checkpoint), "stages": ()})
        for member in family.members
    )
    frozen = family.encoder_weights and unpinned(family.encoder_weights)
    return family.model_copy(update={"members": members, "encoder_weights": frozen})
