"""Detects studies whose selected series are not ordinary scans of one knee, such as localisers.

The receipt only counts such studies. The recipes still use them, because the weights were trained that way.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.side import centre_x, stated_side

_LOCALISER = re.compile(
    r"locali[sz]|scout|survey|(3|three|tri)[ _.-]?pl|(?<![a-z])loc(?![a-z])", re.IGNORECASE
)
_MIN_PARALLEL_COSINE = 0.9
"""Slices count as parallel if their normals have at least this cosine, which is about 25 degrees."""
_MAX_KNEE_WIDTH_MM = 220
_MAX_GAP_MM = 50
"""The largest left-to-right gap that is expected between neighbouring slices of one knee."""
_BILATERAL_FIELD_MM = 300


def irregularities(scans: Sequence[Sequence[Header]]) -> list[str]:
    """Returns the kinds of irregularity in a study. `scans` has the headers of each series that was used."""
    stacks = [headers for headers in scans if not _has_localiser(headers)]
    found = {
        "localiser": len(stacks) < len(scans),
        "mixed_shapes": any(len(_distinct(headers, "Rows", "Columns")) > 1 for headers in scans),
        "two_echoes": any(map(_has_two_echoes, stacks)),
        "both_knees": _has_both_knees(stacks),
    }
    return [kind for kind, applies in found.items() if applies]


def _distinct(headers: Sequence[Header], *keywords: str) -> list[Header]:
    """Returns one header for each distinct value of the tags, so that a shared value is parsed only once."""
    return list({tuple(map(header.raw.get, keywords)): header for header in headers}.values())


def _has_localiser(headers: Sequence[Header]) -> bool:
    distinct = _distinct(headers, "SeriesDescription", "ImageType", "ImageOrientationPatient")
    normals = [header.normal for header in distinct if header.normal]
    return any(
        _LOCALISER.search(f"{header.text('SeriesDescription')} {header.text('ImageType')}")
        for header in distinct
    ) or any(
        abs(sum(a * b for a, b in zip(normal, normals[0], strict=True))) < _MIN_PARALLEL_COSINE
        for normal in normals[1:]
    )


def _has_two_echoes(headers: Sequence[Header]) -> bool:
    """Whether a series has several echo times, or repeats many slice positions.

    Positions are checked because the echo times may be missing.
    """
    times = {round(time) for header in _distinct(headers, "EchoTime") if (time := header.number("EchoTime"))}
    positions = [header.position for header in headers if header.position]
    return len(times) > 1 or 1 < len(set(positions)) <= len(positions) * 2 / 3


def _has_both_knees(scans: Sequence[Sequence[Header]]) -> bool:
    sides = {stated_side(header) for headers in scans for header in _distinct(headers, "Laterality")}
    xs = sorted(x for headers in scans for x in _centre_xs(headers))
    return (
        {"L", "R"} <= sides
        or "B" in sides
        or any(_spans_both_legs(headers[0]) for headers in scans)
        or (bool(xs) and xs[-1] - xs[0] > _MAX_KNEE_WIDTH_MM)
        or any(right < 0 < left and left - right > _MAX_GAP_MM for right, left in pairwise(xs))
    )


def _centre_xs(headers: Sequence[Header]) -> Iterator[float]:
    first, centre = headers[0], centre_x(headers[0])
    if first.position and centre is not None:
        yield from (centre + header.position[0] - first.position[0] for header in headers if header.position)


def _spans_both_legs(header: Header) -> bool:
    """Whether a frame seems to show both legs, because it is wide and centred near the midline."""
    spacing, centre = header.numbers("PixelSpacing", 2), centre_x(header)
    if not (spacing and header.orientation) or centre is None:
        return False
    width = abs(header.orientation[0]) * spacing[1] * header.shape[1]
    return width >= _BILATERAL_FIELD_MM and abs(centre) < _MAX_GAP_MM
