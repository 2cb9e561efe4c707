"""The `Study` and `Series` objects that a recipe receives. Files are read on first use, and only once."""

from collections.abc import Iterable
from concurrent.futures import Future
from functools import cached_property
from statistics import mode

from kneec_runtime.inputs.files import DamagedFileError, list_slices
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.slices import Slice
from kneec_runtime.inputs.tables import SeriesRow, StudyRef
from kneec_runtime.plan import Plane


class Series:
    """One series of a study. `uid`, `fluid` and `fat_suppressed` come from the series table."""

    def __init__(self, shared: StudyReadState, study_folder: str, row: SeriesRow) -> None:
        self.uid, self.fluid, self.fat_suppressed = row.uid, row.fluid, row.fat_suppressed
        self._shared, self._row, self._folder = shared, row, f"{study_folder}/{row.uid}"
        self._names: Future[list[str]] | None = None

    @cached_property
    def plane(self) -> Plane | None:
        """The anatomical plane from the series table or, if that has none, from the slices' orientation."""
        if self._row.plane:
            return self._row.plane
        # Take the most common plane, since a series may begin with a localiser in another plane.
        _request_headers(self.slices)
        planes = [plane for file in self.slices if (plane := file.header.plane)]
        return mode(planes) if planes else self._row.abbreviated_plane

    @cached_property
    def slices(self) -> tuple[Slice, ...]:
        """The series' files in name order, which is not anatomical order.

        It is empty if the folder is missing.
        """
        try:
            names = self.request_names().result()
        except DamagedFileError:
            names = []
        return tuple(Slice(self._shared, self._folder, self.uid, name) for name in names)

    @cached_property
    def probe(self) -> Header:
        """A representative header: that of the middle file by name, or of the nearest readable file."""
        middle = len(self.slices) // 2
        for index in sorted(range(len(self.slices)), key=lambda index: abs(index - middle)):
            if (header := self.slices[index].header).complete:
                return header
            _request_headers(self.slices)
        return Header(self._folder)

    def headers(self) -> list[Header]:
        """Every file's header, in name order. If most are unreadable, the study counts as degraded."""
        _request_headers(self.slices)
        headers = [file.header for file in self.slices]
        if 2 * sum(header.complete for header in headers) < max(len(headers), 1):
            self._shared.unreadable_series.add(self.uid)
        return headers

    def ordered(self) -> list[Slice]:
        """The slices sorted by position, using InstanceNumber, or else 0, where a position is missing."""
        self.headers()
        return sorted(self.slices, key=lambda file: file.header.depth or 0)

    def request_names(self) -> Future[list[str]]:
        if self._names is None:
            self._names = self._shared.submit(self._shared.retries.call, list_slices, self._folder)
        return self._names


class Study:
    """One MRI exam, as a recipe receives it.

    The `prefetch` methods only start reads in the background to save time. They never change a result.
    """

    def __init__(self, shared: StudyReadState, study: StudyRef) -> None:
        self.uid = study.uid
        self.series = tuple(Series(shared, str(study.folder), row) for row in study.series)
        """The study's series, in the order of the series table."""
        self.folder = study.folder
        """The study's folder, which holds one folder of DICOM files for each series."""
        self._rows = study.rows

    @property
    def rows(self) -> list[dict[str, str]]:
        """A copy of the study's rows in the series table, each as a dictionary keyed by column name."""
        return [dict(row) for row in self._rows]

    def prefetch_probes(self) -> None:
        _request_headers(files[len(files) // 2] for files in _listed(self.series) if files)

    def prefetch_headers(self, series: Iterable[Series]) -> None:
        _request_headers(file for files in _listed(series) for file in files)

    def prefetch_pixels(self, slices: Iterable[Slice]) -> None:
        slices = list(slices)
        _request_headers(slices)
        for file in slices:
            file.request_pixels()


def _listed(series: Iterable[Series]) -> list[tuple[Slice, ...]]:
    series = list(series)
    for one in series:
        one.request_names()
    return [one.slices for one in series]


def _request_headers(slices: Iterable[Slice]) -> None:
    for file in slices:
        file.request_header()
