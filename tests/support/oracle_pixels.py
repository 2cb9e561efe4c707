"""What the recipes should give, from the plain loader, which shares no code with the runtime's."""

import numpy as np

from benchmarks.plain_loader import load


def stack_volume(root, split, study_uid, settings):
    """uint8 [slices, size, size]."""
    return load(root, split, study_uid, settings)[0]


def slots_volume(root, split, study_uid, settings):
    """uint8 [slots · slices, size, size], and for each slot whether it is present."""
    return load(root, split, study_uid, settings)


def pixels_agree(found, expected):
    """Within one grey level, on under 1% of the pixels."""
    if found.shape != expected.shape:
        return False
    difference = np.abs(found.astype(np.int16) - expected)
    return bool(difference.max() <= 1 and np.count_nonzero(difference) < 0.01 * difference.size)
