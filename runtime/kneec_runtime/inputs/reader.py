"""Reads one study after another into a volume for each decode group."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import cv2
import numpy as np

from kneec_runtime.errors import MachineError, PluginError
from kneec_runtime.inputs.irregular import irregularities
from kneec_runtime.inputs.shared import Shared
from kneec_runtime.inputs.study import Study
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import Group, Input, PluginInput
from kneec_runtime.plugins import load_plugin

Recipe = Callable[[Study, Any], Volume]

IO_THREADS = 32
"""An open takes about 10 ms on Kaggle's mount, and its throughput still grows at this many threads."""


@dataclass(frozen=True)
class Reading:
    volumes: dict[str, Volume]
    """By group. Every group has one, even if the study failed."""
    damaged: tuple[str, ...]
    """`series/file: reason` for each needed file that could not be read."""
    degraded: str | None
    """Set if a series that a recipe chose lost most of its picks, or if a group is blank."""
    failed: str | None
    """Set if no group got an image."""
    seconds: dict[str, float]
    """Wall time by group. A file that groups share is charged to the first."""
    blank: tuple[str, ...] = ()
    """The groups that got no image at all."""
    irregular: tuple[str, ...] = ()
    """What is unusual about the study's rows or series, such as `plane_from_orientation` or `localiser`."""


class StudyReader:
    """Threads wait on files; decoding and arithmetic stay on the calling thread."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._recipes = [(group, _recipe(group.input)) for group in groups]
        self._start_threads()
        cv2.setNumThreads(1)

    def _start_threads(self) -> None:
        self._process = os.getpid()
        self._pool = ThreadPoolExecutor(IO_THREADS, thread_name_prefix="kneec-io")

    def read(self, study: StudyRef) -> Reading:
        """Damage is reported in the result. Only a faulty plug-in or a machine that ran short raises."""
        if self._process != os.getpid():  # Threads do not survive a fork.
            self._start_threads()
        shared = Shared(self._pool)
        opened = Study(shared, study)
        volumes: dict[str, Volume] = {}
        seconds: dict[str, float] = {}
        lost: set[str] = set()
        used: set[str] = set()
        usable = False
        try:
            for group, recipe in self._recipes:
                start, shared.picks = time.perf_counter(), {}
                volume = volumes[group.name] = recipe(opened, group.input)
                seconds[group.name] = time.perf_counter() - start
                lost |= shared.lost_series()
                delivered = {series for series, picks in shared.picks.items() if any(picks.values())}
                used |= delivered
                usable |= any(volume.present) and (bool(delivered) or bool(volume.pixels.any()))
            irregular = _irregularities(study, opened, used)
        finally:
            shared.close()
        blank = tuple(name for name, volume in volumes.items() if volume.is_blank())
        failed = None if usable else f"no usable image: {_lost_text(lost) or _why_nothing_chosen(study)}"
        return Reading(
            volumes=volumes,
            damaged=tuple(f"{file}: {reason}" for file, reason in shared.damaged.items()),
            degraded="; ".join(filter(None, [_lost_text(lost), _blank_text(blank)])) or None,
            failed=failed,
            seconds=seconds,
            blank=blank,
            irregular=irregular,
        )

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _irregularities(study: StudyRef, opened: Study, used: set[str]) -> tuple[str, ...]:
    """Judged from the headers that the recipes have read, so that it costs no further reading."""
    scans = [
        [file.header for file in series.slices if file.header_was_requested and file.header.complete]
        for series in opened.series
        if series.uid in used
    ]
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
    if isinstance(settings, PluginInput):
        return _checked(load_plugin(settings.code))
    recipe: Recipe = import_module(f"kneec_runtime.inputs.recipes.{settings.recipe}").read
    return recipe


def _checked(recipe: Recipe) -> Recipe:
    def read(study: Study, settings: PluginInput) -> Volume:
        who = f"plug-in {settings.code.file}:{settings.code.function}"
        try:
            volume = recipe(study, settings)
        except (MachineError, MemoryError):
            raise
        except Exception as error:
            raise PluginError(f"{who} failed on study {study.uid}: {error!r}") from error
        if fault := _fault_of(volume, settings):
            raise PluginError(f"{who} returned {fault} for study {study.uid}")
        # A copy, as the plug-in may write into the same array again for the next study.
        return Volume(np.array(volume.pixels, order="C"), tuple(map(bool, volume.present)))

    return read


def _fault_of(volume: object, settings: PluginInput) -> str | None:
    shape = (sum(settings.slices), settings.size, settings.size)
    if not isinstance(volume, Volume) or not isinstance(volume.pixels, np.ndarray):
        return f"a {type(volume).__name__} instead of a Volume that holds a numpy array"
    if volume.pixels.dtype != np.uint8 or volume.pixels.shape != shape:
        return (
            f"{volume.pixels.dtype} pixels of shape {volume.pixels.shape} instead of uint8 of shape {shape}"
        )
    if np.shape(volume.present) != (len(settings.slices),):
        return f"`present` = {volume.present!r} instead of one flag for each of {len(settings.slices)} slots"
    for slot, block in enumerate(np.split(volume.pixels, np.cumsum(settings.slices)[:-1])):
        if not volume.present[slot] and block.any():
            return f"pixels in slot {slot}, which it marked absent,"
    return None
