"""Chooses and describes the measurements that the lock keeps for a model that takes arbitrary arrays."""

from dataclasses import dataclass
from pathlib import Path

from kneec.base.text import counted
from kneec.spec.lock_schema import LockedFamily, geometry_changes
from kneec_runtime.plan import Family
from kneec_runtime.plan.jobs import Inspection

PHANTOM_HELP = (
    "it failed on a phantom study; if your code needs real ones, run `kneec lock --data DIR`, "
    "or set `seconds_per_study` to lock it without a measurement"
)


@dataclass(frozen=True)
class RealStudies:
    """The data folder and the number of studies on which `kneec lock --data` measures a pipeline."""

    folder: Path
    count: int


def with_measurements(
    family: Family, entry: LockedFamily, inspection: Inspection, former: LockedFamily
) -> LockedFamily:
    """Returns the entry with the inspection's measurements.

    An earlier measurement on real studies is kept over a new one on a phantom, if the model and its input are
    unchanged.
    """
    is_real = [bool(found.input_size and found.input_size.real_studies) for found in (former, inspection)]
    is_same_work = former.has_model_of(family) and not geometry_changes(former.geometry, entry.geometry)
    kept = former if is_real == [True, False] and is_same_work else inspection
    return entry.model_copy(
        update={"compute": inspection.compute, "measured": kept.measured, "input_size": kept.input_size}
    )


def describe_measurements(entry: LockedFamily, inspection: Inspection) -> str:
    """Describes the measured compute and input size of a family, for the output of `kneec lock`."""
    if entry.compute:
        return f"{sum(entry.compute.stage_gmac):.3g} GMAC an image"
    if not (entry.measured and entry.input_size):
        return f"priced by `seconds_per_study` alone, as the phantom study failed: {inspection.unmeasured}"
    work, size = entry.measured, entry.input_size
    amounts = [
        counted(size.files, "file") if size.files else None,
        f"{size.mean_bytes / 1e6:.3g} MB of arrays",
        counted(work.images, "image") if work.images else None,
        f"{work.gmac:.3g} GMAC",
    ]
    studies = counted(size.real_studies, "study", "studies") if size.real_studies else "a phantom"
    return f"a study takes {', '.join(filter(None, amounts))} (measured on {studies})"
