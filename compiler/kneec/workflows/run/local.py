"""Runs a spec's kernel on this machine."""

from dataclasses import dataclass
from pathlib import Path

from kneec.base.writing import write_file
from kneec.spec.spec import Spec
from kneec.workflows.run.jobs import run_job
from kneec.workflows.run.weights import locate_or_download_all, locate_wheels
from kneec.workflows.run.workspace import Listener, check_output, default_devices, workspace
from kneec_runtime.plan import Plan
from kneec_runtime.plan.jobs import Job
from kneec_runtime.plan.receipt import Receipt


@dataclass(frozen=True)
class Phantoms:
    """A request for synthetic studies in place of a data folder. Missing weights are then made up too."""

    count: int
    seed: int = 0


def run(
    spec: Spec,
    data: Path | Phantoms,
    output: Path,
    *,
    plan: Plan | None = None,
    devices: str | None = None,
    force: bool = False,
    listener: Listener = print,
) -> Receipt:
    """Runs the spec's kernel and writes its results into `output`.

    `plan` replaces the spec's own, for another task.
    """
    plan = plan or spec.plan()
    if plan.task.kind == "submit":
        spec.require_coverage()
    check_output(output, force=force)
    with workspace() as space:
        if isinstance(data, Phantoms):
            plan = space.stand_in(spec.catalog, plan, phantoms=data.count, seed=data.seed)
        else:
            space.mount_data(plan, data)
            space.mount_weights(locate_or_download_all(spec.catalog, plan))
        studies = data.count if isinstance(data, Phantoms) else plan.task.limit
        return space.run(plan, output, devices or default_devices(studies), listener)


def preview(spec: Spec, plan: Plan, data: Path | Phantoms, picture: Path, study: str | None = None) -> None:
    """Draws every input of one study, by default the first, into `picture`.

    Only learned steps need weights.
    """
    catalog, inputs = spec.catalog, plan.model_copy(update={"families": ()})
    with workspace() as space:
        if isinstance(data, Phantoms):
            inputs = space.stand_in(catalog, inputs, phantoms=1, seed=data.seed)
        else:
            space.mount_data(inputs, data)
            space.mount_weights(locate_or_download_all(catalog, inputs))
        draft = space.root / picture.name
        run_job(
            Job(
                kind="preview",
                plan=inputs,
                paths=tuple((part, space.mounted(part)) for part in inputs.parts),
                wheels=locate_wheels(catalog),
                data=space.data(inputs),
                study=study,
                picture=draft,
            )
        )
        write_file(picture, draft.read_bytes())
