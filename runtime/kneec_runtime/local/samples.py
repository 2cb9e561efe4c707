"""Runs a plan's recipes and learned steps on a few studies, to get realistic inputs for its models."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.inputs.arrays import Arrays, total_bytes
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import StudyRef, list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.host_steps import StepLoader, apply_step
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.plan import Competition, Group
from kneec_runtime.plan.measurements import InputSize

TYPICAL_PHANTOM_SEED = 105
"""Gives a synthetic study of average length that has every plane with and without fat suppression."""

_recordings: list[set[str]] = []


class SampleStudies:
    """Lazily reads model inputs for `count` studies in `data`, or for one synthetic study if `count` is 0."""

    def __init__(
        self, competition: Competition, load_step: StepLoader, data: Path = Path(), count: int = 0
    ) -> None:
        self._competition, self._load_step, self._data, self._count = competition, load_step, data, count
        self.is_phantom = not count
        self._arrays: dict[str, list[Arrays]] = {}
        self._files: dict[str, list[int]] = {}

    def of(self, group: Group) -> list[StudyTensors]:
        """Returns the arrays of one group for each sample study."""
        if group.name not in self._arrays:
            if group.origin:
                origins = self.of(group.origin)
                self._arrays[group.name] = [apply_step(group, s.arrays, self._load_step) for s in origins]
            else:
                self._read(group)
        return [StudyTensors(group.input, arrays, cpu_device()) for arrays in self._arrays[group.name]]

    def size(self, group: Group) -> InputSize:
        sizes = [total_bytes(study.arrays) for study in self.of(group)]
        return InputSize(
            real_studies=0 if self.is_phantom else len(sizes),
            mean_bytes=round(fmean(sizes)),
            max_bytes=max(sizes),
            files=round(fmean(self._files.get(group.name, [0]))),
        )

    def _read(self, group: Group) -> None:
        """Reads one group for the sample studies, skipping any study that has no usable image."""
        found, files, reason = [], [], None
        with StudyReader([group]) as reader:
            for study in self._studies:
                with _recording_opens() as opened:
                    reading = reader.read(study)
                if not (reason := reading.failed):
                    found.append(reading.volumes[group.name])
                    # Read-ahead for pydicom depends on timing, so count the calls to `dcmread` instead.
                    own = reading.dcmread_files or sum(study.uid in path for path in opened)
                    # A library that opens files from C, such as SimpleITK, is taken to read them all.
                    files.append(own or len(list(study.folder.glob("*/*"))))
        if not found:
            raise PluginError(f"input {group.name} has {reason}")
        self._arrays[group.name], self._files[group.name] = found, files

    @cached_property
    def _studies(self) -> list[StudyRef]:
        competition = self._competition
        if self.is_phantom:
            self._scratch = tempfile.TemporaryDirectory(prefix="kneec-phantom-")
            write_phantoms(Path(self._scratch.name), competition, 1, seed=TYPICAL_PHANTOM_SEED)
            return list_studies(Path(self._scratch.name), competition, "test")
        tables: dict[Literal["train", "test"], str] = {
            "train": competition.train.series,
            "test": competition.test.series,
        }
        splits = [split for split, table in tables.items() if (self._data / table).is_file()]
        listed = (study for split in splits for study in list_studies(self._data, competition, split))
        # People often download the whole tables, but the images of only some studies.
        if not (present := [study for study in listed if study.folder.is_dir()]):
            raise RunError(f"{self._data} has no images for any of the studies in its tables")
        count = min(self._count, len(present))
        return [present[index * len(present) // count] for index in range(count)]


@contextmanager
def _recording_opens() -> Iterator[set[str]]:
    """Collects the paths that Python opens on any thread while the context is active."""
    _watch_opens()
    _recordings.append(set())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


@cache
def _watch_opens() -> None:
    def record(event: str, arguments: tuple[Any, ...]) -> None:
        if _recordings and event == "open":
            _recordings[-1].add(str(arguments[0]))

    sys.addaudithook(record)  # It cannot be removed, so it is added once.
