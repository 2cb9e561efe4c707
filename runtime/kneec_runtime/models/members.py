"""Wraps each loaded member as a function from a study's arrays to its output, for use in a lane."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kneec_runtime.models.accelerated import AcceleratedModule
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device
from kneec_runtime.models.encoders.routing import Router
from kneec_runtime.models.encoders.sharing import EncoderPass, ImageBatches, RoutedEncoder, SharedWork
from kneec_runtime.models.images import Preprocessor, gather
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.network import Network, needs_encoding
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.routes.overflow import OverflowHistory
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import ModelInput, as_logits, model_input, subject_of
from kneec_runtime.models.windows import distinct_images, lay_out, windows_given
from kneec_runtime.plan import Route


@dataclass(frozen=True)
class MemberOutput:
    """What one member returned for a study, with the number of windows and images that it processed."""

    value: Any
    """Logits [passes, findings] in the model's own order, or whatever a learned step returned."""
    windows: int
    encoded: int
    """The number of images that the member's encoder received, including padding."""


class LaneMember(ABC):
    """A member that is ready to run on a lane's device. It is either built in or a user's module."""

    def __init__(self, loaded: LoadedMember, batching: Batching, device: Device) -> None:
        self.name, self.family, self.batching = loaded.member.name, loaded.family, batching
        self.columns = torch.tensor(loaded.columns, dtype=torch.int64, device=device.target)
        self.input_key = (self.family.images_key, self.family.window_counts, loaded.normalisation)
        """A key that is equal for members that receive identical inputs."""

    @property
    @abstractmethod
    def encoders(self) -> list[RoutedEncoder]: ...

    @property
    @abstractmethod
    def route(self) -> tuple[Route, str]:
        """The member's current route, and the reason for it."""

    @abstractmethod
    def __call__(self, study: StudyTensors, encoding: EncoderPass, *, autocast: bool) -> MemberOutput: ...

    @property
    def batchings(self) -> list[Batching]:
        """The batch sizes that the lane halves if this member runs out of memory."""
        return [self.batching]

    @property
    def autocast(self) -> bool:
        """Whether the layers around the encoders run under autocast, and so may overflow too."""
        return False

    def record_overflow(self, overflowed: bool) -> None:  # noqa: B027
        """Records whether the layers around the encoders overflowed under autocast in the latest study."""

    def prepare(self, study: StudyTensors, shared: SharedWork) -> None:  # noqa: B027
        """Performs any start-up work that needs a real study."""


@dataclass(frozen=True)
class _Windows:
    """A study's distinct windows, and how they map to the items that a head receives."""

    distinct: ImageBatches
    rows: Tensor
    """The index of each head item among the distinct windows. A masked item has the index after the last."""
    mask: Tensor


class BuiltinMember(LaneMember):
    """A built-in encoder and head. Repeated windows are encoded only once, and masked ones are skipped."""

    def __init__(self, loaded: LoadedMember, batching: Batching, device: Device, router: Router) -> None:
        super().__init__(loaded, batching, device)
        network = loaded.model
        assert isinstance(network, Network)
        self._encoder = RoutedEncoder(router.choose(loaded, network, batching), batching)
        self._head, self._width = network.head, network.shape.width
        self._prepare = Preprocessor(self.family.resolution, loaded.normalisation).to(device.target)

    @property
    def encoders(self) -> list[RoutedEncoder]:
        return [self._encoder]

    @property
    def route(self) -> tuple[Route, str]:
        return self._encoder.choice.route, self._encoder.choice.reason

    def __call__(self, study: StudyTensors, encoding: EncoderPass, *, autocast: bool) -> MemberOutput:
        windows = encoding.shared.once(_Windows, partial(self._windows, study, encoding.shared))
        features = [batch.float() for (batch,) in encoding.encode(windows.distinct, self._encoder)]
        blank = torch.zeros(1, self._width, device=study.device.target)
        given = torch.cat([*features, blank])[windows.rows]
        count = windows_given(self.family, study.settings, *given.shape[:2])
        return MemberOutput(self._head(given, windows.mask), count, sum(map(len, windows.distinct.images)))

    def _windows(self, study: StudyTensors, shared: SharedWork) -> _Windows:
        layout = lay_out(self.family, study.settings, study.volume, self.family.window_counts)
        upload = study.device.upload
        needed = needs_encoding(self.family, torch.from_numpy(layout.mask)).numpy()
        distinct, rows = distinct_images(layout, study.copies, needed)
        mirrored = self.family.view == "mirrored"
        batches = ImageBatches(
            (self._prepare(gather(study.pixels, batch[:, :3], batch[:, 3] if mirrored else None)), count)
            for batch, count in (self.batching.split(upload(distinct)) if len(distinct) else ())
        )
        if batches.images:
            shared.batches.append(batches)
        return _Windows(batches, upload(rows), upload(layout.mask))


class ModuleMember(LaneMember):
    """A member that runs a user's own module, which is either a plug-in model or a learned step."""

    def __init__(self, loaded: LoadedMember, batching: Batching, device: Device, router: Router) -> None:
        super().__init__(loaded, batching, device)
        self._subject = subject_of(self.family, self.name)
        self._module = AcceleratedModule(self._subject, loaded.model, self.family, router, device)
        self._overflows = OverflowHistory()

    @property
    def encoders(self) -> list[RoutedEncoder]:
        return self._module.routed

    @property
    def route(self) -> tuple[Route, str]:
        return self._module.route

    @property
    def batchings(self) -> list[Batching]:
        return [self.batching, *self._module.batchings]

    @property
    def autocast(self) -> bool:
        return self._module.autocast

    def record_overflow(self, overflowed: bool) -> None:
        self._overflows.add_study(overflowed, 1)
        if self._overflows.recurs:
            self._module.leave_autocast("fp16 overflowed in several studies")

    def prepare(self, study: StudyTensors, shared: SharedWork) -> None:
        if self._module.needs_verification:
            self._module.verify(self._input(study, shared))

    def __call__(self, study: StudyTensors, encoding: EncoderPass, *, autocast: bool) -> MemberOutput:
        family, given = self.family, self._input(study, encoding.shared)
        value = self._module(given, encoding, half=autocast)
        images = given.images.shape[1] if isinstance(given, Batch) else family.images(study.settings)
        if family.is_step:
            return MemberOutput(value, 0, images)
        logits = as_logits(self._subject, family, len(self.columns), value)
        return MemberOutput(logits, windows_given(family, study.settings, 1, images), images)

    def _input(self, study: StudyTensors, shared: SharedWork) -> ModelInput:
        return shared.once(ModuleMember, partial(model_input, self.family, study))
