"""Lazy, cached access to the header and the pixels of one DICOM file."""

from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydicom.pixels.processing import apply_modality_lut

from kneec_runtime.inputs.codecs import PixelLayout
from kneec_runtime.inputs.decode import decode, layout_of, read_pixel_data
from kneec_runtime.inputs.files import DamagedFileError, classify_read_errors
from kneec_runtime.inputs.frames import Frame, Image, StoredPixels
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.header_reading import read_header
from kneec_runtime.inputs.read_state import StudyReadState


class Slice:
    """One DICOM file of a series. Its header and pixels are read on first use and shared by all recipes."""

    def __init__(self, shared: StudyReadState, folder: str, series: str, name: str) -> None:
        self.name = name
        self._shared, self._series, self._path = shared, series, f"{folder}/{name}"
        self._label = f"{series}/{name}"
        self._header: Future[Header] | None = None
        self._data: Future[NDArray[np.uint8]] | None = None
        self._stored: StoredPixels | None = None

    @cached_property
    def header(self) -> Header:
        """The file's header. It has no values if the file is unreadable."""
        header = self.request_header().result()
        if not header.complete:
            self._record_damage(header.damage)
        return header

    def pixels(self) -> Image | None:
        """Returns the values of `frame()` as a new float32 array, or None if the file cannot be decoded."""
        return frame.values() if (frame := self.frame()) else None

    def frame(self) -> Frame | None:
        """The image after its Modality LUT or rescale, with MONOCHROME1 inverted, or None if damaged."""
        if (stored := self.stored()) is None:
            return None
        try:
            frame = _after_modality_lut(stored, self.header)
        except DamagedFileError as damage:
            self._record_damage(damage)
            self.count_as_lost()
            return None
        return frame.inverted() if self.header.text("PhotometricInterpretation") == "MONOCHROME1" else frame

    def stored(self) -> StoredPixels | None:
        """Returns the integer pixel values as the file stores them, or None if it cannot be decoded."""
        if self._stored is None and self.header.complete and self._label not in self._shared.damaged:
            try:
                self._decode()
            except DamagedFileError as damage:
                self._record_damage(damage)
        self._shared.picks.setdefault(self._series, {})[self.name] = self._stored is not None
        return self._stored

    def count_as_lost(self) -> None:
        """Records that the running recipe picked this slice, but could not use its image."""
        self._shared.picks.setdefault(self._series, {})[self.name] = False

    @property
    def header_was_requested(self) -> bool:
        return self._header is not None

    def request_header(self) -> Future[Header]:
        if self._header is None:
            self._header = self._shared.submit(read_header, self._path, self._shared.retries)
        return self._header

    def request_pixels(self) -> None:
        """Starts reading the pixel data in the background, if the memory budget has room."""
        if self._stored or self._data or not self.header.complete or self._label in self._shared.damaged:
            return
        with suppress(DamagedFileError):  # The error is recorded only if the pixels are later used.
            if self._shared.make_room(self._layout.frame_bytes):
                self._data = self._start_reading()

    @cached_property
    def _layout(self) -> PixelLayout:
        return layout_of(self.header)

    def _start_reading(self) -> Future[NDArray[np.uint8]]:
        self._shared.reserve(self._layout.frame_bytes)
        return self._shared.submit(self._read)

    def _read(self) -> NDArray[np.uint8]:
        return self._shared.retries.call(read_pixel_data, self.header, self._layout)

    def _decode(self) -> None:
        size = self._layout.frame_bytes
        if self._data is None:
            self._shared.make_room(size)
        data, self._data = self._data or self._start_reading(), None
        self._shared.mark_evictable(self._evict, size)
        first_read = data.result()
        try:
            self._stored = StoredPixels(decode(self.header, self._layout, first_read))
        except DamagedFileError:
            if np.array_equal(second_read := self._read(), first_read):
                raise
            self._stored = StoredPixels(decode(self.header, self._layout, second_read))

    def _evict(self) -> None:
        self._stored = None

    def _record_damage(self, reason: object) -> None:
        self._shared.damaged.setdefault(self._label, str(reason))


def _after_modality_lut(stored: StoredPixels, header: Header) -> Frame:
    if "ModalityLUTSequence" in header.raw and header.get("ModalityLUTSequence"):
        with classify_read_errors(header.path):
            return Frame(StoredPixels(apply_modality_lut(stored.array.astype(np.int64), header.dataset)))
    slope, intercept = header.number("RescaleSlope"), header.number("RescaleIntercept")
    if slope is None or intercept is None:
        return Frame(stored)
    return Frame(stored, slope, intercept) if slope else Frame.filled(stored.array.shape, intercept)
