"""Works out whether a study shows a left or a right knee."""

from statistics import median

from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.study import Study

_CENTRE_LIMIT_MM = -20
_CORNER_LIMIT_MM = -5


def is_right_knee(study: Study, *, by_corner: bool = False) -> bool:
    """Whether the knee is a right one, by the Laterality tag or else by the images' x coordinate.

    The patient's right is negative x. `by_corner` uses an image's corner instead of its centre. That older
    rule mistakes many left knees for right ones, but some models were trained with it.
    """
    study.prefetch_probes()
    probes = [series.probe for series in study.series]
    for probe in probes:
        if (side := stated_side(probe)) in ("L", "R"):
            return side == "R"
    xs = [x for x in map(_corner_x if by_corner else centre_x, probes) if x is not None]
    return bool(xs) and median(xs) <= (_CORNER_LIMIT_MM if by_corner else _CENTRE_LIMIT_MM)


def stated_side(header: Header) -> str:
    """Returns the first letter of the Laterality tag in upper case, or an empty string."""
    return header.text("Laterality").upper()[:1]


def _corner_x(header: Header) -> float | None:
    return header.position[0] if header.position else None


def centre_x(header: Header) -> float | None:
    """Returns how many millimetres the image's centre lies to the patient's left of the midline."""
    spacing, (rows, columns) = header.numbers("PixelSpacing", 2), header.shape
    if not (header.position and header.orientation and spacing and rows and columns):
        return None
    across, down = header.orientation[0], header.orientation[3]
    return header.position[0] + across * spacing[1] * columns / 2 + down * spacing[0] * rows / 2
