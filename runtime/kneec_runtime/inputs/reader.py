"""Reads one study after another into a dictionary of arrays for each decode group."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import cv2

from kneec_runtime.errors import MachineError, PluginError
from kneec_runtime.inputs.arrays import Arrays, InvalidArraysError, is_blank
from kneec_runtime.inputs.irregular import irregularities
from kneec_runtime.inputs.pydicom_hooks import ReadStatistics, hooks_for_study, install_hooks
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.study import Study
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.inputs.volume import Volume, as_declared
from kneec_runtime.plan import ArraysInput, Group, Input, PluginInput
from kneec_runtime.plugins import load_plugin

Recipe = Callable[[Study, Any], Arrays]

IO_THREADS = 32
"""Opening a file takes about 10 ms on Kaggle's mount, and throughput still grows at this many threads."""


@dataclass(frozen=True)
class ReadResult:
    """The arrays that were read for one study, and any problems that were met."""

    volumes: dict[str, Arrays]
    """The arrays of each group, by its name. Every group is present, even if the study failed."""
    damaged: tuple[str, ...]
    """A `series/file: reason` line for each needed file that could not be read."""
    degraded: str | None
    """The reason, if a group is blank or most of the slices picked from a series were unreadable."""
    failed: str | None
    """The reason, if no group has an image or a recipe returned nothing."""
    seconds: dict[str, float]
    """The wall time for each group. A file that groups share is charged to the first of them."""
    blank: tuple[str, ...] = ()
    """The groups that got no image at all."""
    irregular: tuple[str, ...] = ()
    """The kinds of irregularity in the study, such as `plane_from_orientation` or `localiser`."""
    dcmread_files: int = 0
    """The number of files that the user's code read through `pydicom.dcmread`."""


class StudyReader:
    """Runs the recipes of the given groups on one study at a time.

    Background threads wait for the files, while decoding and arithmetic stay on the calling thread.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self._recipes = [(group, _recipe(group.input)) for group in groups]
        self._usage = ReadStatistics()
        self._start_threads()
        cv2.setNumThreads(1)

    def _start_threads(self) -> None:
        self._process = os.getpid()
        self._pool = ThreadPoolExecutor(IO_THREADS, thread_name_prefix="kneec-io")

    def read(self, study: StudyRef) -> ReadResult:
        """Reads one study.

        Damaged files are reported in the result, while plug-in and machine errors raise.
        """
        if self._process != os.getpid():  # Threads do not survive a fork.
            self._start_threads()
        shared = StudyReadState(self._pool)
        opened = Study(shared, study)
        volumes: dict[str, Arrays] = {}
        seconds: dict[str, float] = {}
        lost: set[str] = set()
        used: set[str] = set()
        usable = False
        try:
            with hooks_for_study(study, shared, self._usage):
                for group, recipe in self._recipes:
                    start, shared.picks = time.perf_counter(), {}
                    volume = volumes[group.name] = recipe(opened, group.input)
                    seconds[group.name] = time.perf_counter() - start
                    lost |= shared.lost_series()
                    delivered = {series for series, picks in shared.picks.items() if any(picks.values())}
                    used |= delivered
                    usable |= _has_images(volume, decoded=bool(delivered))
            irregular = _irregularities(study, opened, used)
        finally:
            shared.close()
        blank = tuple(name for name, volume in volumes.items() if is_blank(volume))
        failed = None if usable else f"no usable image: {_lost_text(lost) or _why_nothing_chosen(study)}"
        if empty := [name for name, arrays in volumes.items() if not arrays]:
            failed = f"no usable image: the recipe of input {', '.join(empty)} returned nothing"
        return ReadResult(
            volumes=volumes,
            damaged=tuple(f"{file}: {reason}" for file, reason in shared.damaged.items()),
            degraded="; ".join(filter(None, [_lost_text(lost), _blank_text(blank)])) or None,
            failed=failed,
            seconds=seconds,
            blank=blank,
            irregular=irregular,
            dcmread_files=len(shared.dcmread_files),
        )

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _has_images(arrays: Arrays, *, decoded: bool) -> bool:
    """Whether a recipe produced an image.

    `decoded` says that kneec decoded a frame, even an all-black one.
    """
    if isinstance(arrays, Volume):
        return any(arrays.present) and (decoded or bool(arrays.pixels.any()))
    return not is_blank(arrays)


def _irregularities(study: StudyRef, opened: Study, used: set[str]) -> tuple[str, ...]:
    """Finds a study's irregularities, using only the headers that the recipes have already read."""
    scans = [
        [file.header for file in series.slices if file.header_was_requested and file.header.complete]
        for series in opened.series
        if series.uid in used
    ]
    scans = [headers for headers in scans if headers]  # A recipe may have called pydicom itself.
    planes = [series.plane for series, row in zip(opened.series, study.series, strict=True) if not row.plane]
    from_table = {
        "odd_table_row": study.has_odd_row,
        "plane_from_orientation": any(planes),
        "series_without_plane": None in planes,
    }
    return (*(kind for kind, applies in from_table.items() if applies), *irregularities(scans))


def _lost_text(series: set[str]) -> str | None:
    return f"most slices of series {', '.join(sorted(series))} could not be used" if series else None


def _blank_text(groups: Sequence[str]) -> str | None:
    return f"input {', '.join(groups)} got no image" if groups else None


def _why_nothing_chosen(study: StudyRef) -> str:
    return "no series fits a slot" if study.series else "the series table has no row for the study"


def _recipe(settings: Input) -> Recipe:
    if isinstance(settings, PluginInput | ArraysInput):
        install_hooks()
        return _checked(load_plugin(settings.code))
    recipe: Recipe = import_module(f"kneec_runtime.inputs.recipes.{settings.recipe}").read
    return recipe


def _checked(recipe: Recipe) -> Recipe:
    def read(study: Study, settings: PluginInput | ArraysInput) -> Arrays:
        who = f"plug-in {settings.label}"
        try:
            returned = recipe(study, settings)
        except (MachineError, MemoryError):
            raise
        except Exception as error:
            raise PluginError(f"{who} failed on study {study.uid}: {error!r}") from error
        try:
            return as_declared(returned, settings)
        except InvalidArraysError as fault:
            raise PluginError(f"for study {study.uid}, {who} returned {fault}") from None

    return read
