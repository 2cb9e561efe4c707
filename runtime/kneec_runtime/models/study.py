"""Holds one input of one study for the models on a device."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from kneec_runtime.inputs.arrays import Arrays
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.device import Device
from kneec_runtime.models.windows import Indices, first_copies
from kneec_runtime.plan import Input


@dataclass
class StudyTensors:
    """One group's arrays for a study, with cached copies on the device that all members share."""

    settings: Input
    arrays: Arrays
    device: Device

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: self.device.upload(array) for name, array in self.arrays.items()}

    @cached_property
    def volume(self) -> Volume:
        """The arrays as a `Volume`.

        Like `pixels` and `copies`, it needs an input that declares its slices.
        """
        return Volume.of(self.arrays)

    @property
    def pixels(self) -> Tensor:
        return self.tensors["pixels"]

    @cached_property
    def copies(self) -> Indices:
        return first_copies(self.volume.pixels)
