import numpy as np


def resample_axis(volume, length, axis=0):
    """Linear interpolation to `length` samples along one axis."""
    volume = np.moveaxis(volume, axis, 0)
    places = np.linspace(0, len(volume) - 1, length, dtype=np.float32)
    below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
    share = (places % 1).reshape(-1, *[1] * (volume.ndim - 1))
    return np.moveaxis((1 - share) * volume[below] + share * volume[above], 0, axis)
