"""Builds the `Batch` that a model takes for one study, in the same way for training and for inference."""

import numpy as np

from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.device import Device
from kneec_runtime.models.images import Preprocessor, default_normalisation, gather
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.windows import lay_out
from kneec_runtime.plan import Family, Input


def study_batch(family: Family, settings: Input, volume: Volume, device: Device) -> Batch:
    """Cuts a volume into a family's windows, and returns them on the device as a batch of one study."""
    layout, upload = lay_out(family, settings, volume), device.upload
    pixels = upload(volume.pixels)
    flipped = upload(layout.flipped.ravel()) if layout.flipped.any() else None
    windows = gather(pixels, upload(layout.slices.reshape(-1, 3)), flipped)
    prepare = Preprocessor(family.resolution, default_normalisation(family.model.feed)).to(device.target)
    mask, present = upload(layout.mask.ravel()), upload(np.array(volume.present))
    return Batch(prepare(windows)[None], mask[None], pixels[None], present[None])
