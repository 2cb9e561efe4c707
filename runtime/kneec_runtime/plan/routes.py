"""The rules for batch sizes and for compiling, which the kernel follows and the cost model prices."""

import math

from kneec_runtime.plan.families import Family, batch_size
from kneec_runtime.plan.inputs import Input

# On Kaggle's T4s, competitors gained 1.2 to 1.5 times from `torch.compile`, for 17 to 37 s an encoder.
EXPECTED_COMPILE_SPEEDUP = 1.25
EXPECTED_COMPILE_SECONDS = 45
KEPT_BYTES_LIMIT = 2**30
"""The limit on the stage outputs cached for one study. Beyond it, later members recompute those stages."""
_USUAL_RESOLUTION = 384


def even_batch_size(family: Family, settings: Input, *, cuda: bool) -> int:
    """Returns the batch size that splits a full study into the fewest batches with the least padding."""
    if family.takes_arrays:  # Its studies differ in length.
        return batch_size((family.measured and family.measured.resolution) or _USUAL_RESOLUTION, cuda=cuda)
    return even_size(family.images(settings), batch_size(family.resolution, cuda=cuda))


def even_size(images: int, largest: int) -> int:
    """Returns the smallest batch size that needs no more batches for `images` than `largest` does."""
    return math.ceil(images / math.ceil(images / largest))


def padded_images(family: Family, settings: Input, *, cuda: bool) -> int:
    """Returns how many images one member encodes for a full study, including a GPU's last-batch padding."""
    images, size = family.images(settings), even_batch_size(family, settings, cuda=cuda)
    return math.ceil(images / size) * size if cuda and not family.takes_arrays else images


def is_worth_compiling(eager_seconds: float) -> bool:
    """Returns whether compiling saves time for an encoder that would take `eager_seconds` on one GPU lane.

    The seconds are for the whole run, and cover every family with that encoder, resolution and batch size,
    since they share one compilation. This rule is not used on a CPU, which compiles only pinned families.
    """
    return eager_seconds * (1 - 1 / EXPECTED_COMPILE_SPEEDUP) > EXPECTED_COMPILE_SECONDS


def milliseconds(seconds: float) -> str:
    """Formats a route's time for the log and the receipt, with three significant digits and no exponent."""
    return f"{float(f'{seconds * 1000:.3g}'):g} ms"
