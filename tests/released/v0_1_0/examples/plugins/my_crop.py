"""A recipe of one's own: it centres the crop on the knee, wherever in the frame that lies.

Each slot takes the longest series of its plane. Option: `crop_mm`, 120 by default.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.study import Series, Study
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import PluginInput

PLANES = ("sagittal", "coronal", "axial")


def read(study: Study, settings: PluginInput) -> Volume:
    crop_mm = settings.code.options.get("crop_mm", 120)
    planes = settings.planes or PLANES[: len(settings.slices)]
    blocks, present = [], []
    for plane, count in zip(planes, settings.slices, strict=True):
        candidates = [series for series in study.series if series.plane == plane]
        series = max(candidates, key=lambda series: len(series.slices), default=None)
        block = np.zeros((count, settings.size, settings.size), np.uint8)
        present.append(series is not None and fill(block, study, series, crop_mm))
        blocks.append(block)
    return Volume(np.concatenate(blocks), tuple(present))


def fill(block: NDArray[np.uint8], study: Study, series: Series, crop_mm: float) -> bool:
    """Fills the block with evenly spaced slices, and says whether any could be read."""
    files = series.ordered()
    picks = [files[len(files) * (2 * place + 1) // (2 * len(block))] for place in range(len(block)) if files]
    study.prefetch_pixels(picks)
    # A damaged file gives None, and is counted in the receipt. Here its place stays black.
    images = {place: image for place, file in enumerate(picks) if (image := file.pixels()) is not None}
    for place, image in images.items():
        low, high = np.percentile(image[::4, ::4], [2, 99])
        grey = (255 * np.clip((image - low) / max(high - low, 1e-6), 0, 1)).astype(np.uint8)
        spacing = picks[place].header.spacing or 0.5
        side = int(np.clip(crop_mm / spacing, 1, min(grey.shape)))
        moments = cv2.moments(grey)
        centre = [moments[axis] / max(moments["m00"], 1) for axis in ("m10", "m01")]
        crop = cv2.getRectSubPix(grey, (side, side), centre)
        block[place] = cv2.resize(crop, block.shape[1:], interpolation=cv2.INTER_AREA)
    return bool(images)
