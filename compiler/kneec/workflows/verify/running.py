"""Runs the kernel on a few studies, here or on Kaggle, and reads back what each member predicted."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from kneec.oof.bank.tables import as_input_errors
from kneec.spec.spec import Spec
from kneec.workflows.results.receipts import read_receipt
from kneec.workflows.run.local import run
from kneec.workflows.run.tasks import suffixed
from kneec.workflows.run.workspace import Listener, find_data
from kneec.workflows.verify.sampling import draw_samples
from kneec.workflows.verify.targets import VerificationTarget, with_families
from kneec_runtime.blend import Scores
from kneec_runtime.plan import Family, Member, Plan, Task
from kneec_runtime.plan.layout import MEMBERS
from kneec_runtime.plan.receipt import Receipt
from kneec_runtime.tables.csv_file import read_csv


@dataclass(frozen=True)
class KernelOutput:
    """The predictions and the receipt of one verification run."""

    studies: Sequence[str]
    predictions: Mapping[str, Scores]
    """Each member's [study, finding] array, with NaN where the member did not predict the study."""
    receipt: Receipt

    def of(self, members: Sequence[str], studies: Sequence[str]) -> Scores:
        """Returns the predictions of these members for these studies, as [member, study, finding]."""
        rows = [self.studies.index(study) for study in studies]
        return np.stack([self.predictions[member][rows] for member in members])


class KernelRunner(Protocol):
    """Runs a plan's kernel, on this machine or on Kaggle."""

    @property
    def available(self) -> set[str] | None:
        """The studies that the data contain, or None if that is not known before the run."""

    def run(self, plan: Plan) -> KernelOutput: ...


@dataclass(frozen=True)
class LocalRunner:
    """Runs the kernel on this machine, on the studies in `data`."""

    spec: Spec
    data: Path
    devices: str | None
    listener: Listener

    @cached_property
    def available(self) -> set[str]:
        """The studies whose images are present.

        People often download all the tables but only some studies.
        """
        competition = self.spec.catalog.competition
        splits, column = (competition.train, competition.test), competition.columns.study
        folder = find_data(self.data, competition, *(split.series for split in splits))
        studies: set[str] = set()
        for split in splits:
            if (folder / split.series).is_file() and (folder / split.images).is_dir():
                with as_input_errors():
                    listed = read_csv(folder / split.studies, [column], strict=False).column(column)
                studies |= set(listed).intersection(os.listdir(folder / split.images))  # noqa: PTH208
        return studies

    def run(self, plan: Plan) -> KernelOutput:
        with tempfile.TemporaryDirectory(prefix="kneec-") as folder:
            run(self.spec, self.data, Path(folder), plan=plan, devices=self.devices, listener=self.listener)
            return _read_output(Path(folder))


@dataclass(frozen=True)
class KaggleRunner:
    """Pushes the kernel to Kaggle and waits for its run."""

    spec: Spec
    options: tuple[str, ...]
    """The options of `kneec verify`, which the ledger records."""
    available: None = None

    def run(self, plan: Plan) -> KernelOutput:
        # Imported here, so that a local run need not wait for Kaggle's client.
        from kneec.workflows.follow.finishing import rehearse

        return _read_output(rehearse(self.spec, plan, self.options))


def run_samples(
    spec: Spec,
    runner: KernelRunner,
    suffix: str,
    families: Sequence[Family],
    counts: Mapping[VerificationTarget, int],
) -> KernelOutput:
    """Runs each target's members on `counts[target]` studies, in a kernel whose name ends in `suffix`."""
    samples = draw_samples(counts, runner.available)
    needed = {name for sample in samples for name in sample.members}
    # Several targets may each bring some members of one family.
    members: dict[str, dict[str, Member]] = {}
    for family in families:
        members.setdefault(family.name, {}).update({m.name: m for m in family.members if m.name in needed})
    families = [
        family.model_copy(update={"members": tuple(members[name].values())})
        for name, family in {family.name: family for family in families}.items()
        if members[name]
    ]
    task = Task(kind="verify", limit=sum(sample.count for sample in samples), samples=samples)
    # A study that fails is reported beside the others' results, and need not end the run.
    settings = {"name": suffixed(spec.name, suffix), "task": task, "max_failed": 0.5}
    return runner.run(with_families(spec.catalog, spec.plan(), families).model_copy(update=settings))


def _read_output(folder: Path) -> KernelOutput:
    with np.load(folder / MEMBERS) as saved:
        predictions = dict(zip(saved["members"].tolist(), saved["predictions"].astype(float), strict=True))
        return KernelOutput(saved["studies"].tolist(), predictions, read_receipt(folder))
