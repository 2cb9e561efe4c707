"""Measures the timm encoders inside a user's module, for `kneec lock` to record."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kneec_runtime.errors import RunError
from kneec_runtime.local.counters import count_resident_values, flop_counter
from kneec_runtime.models.encoders.call_recording import SUBSAMPLE_SIZE, CallRecorder, EncoderCall, OutputForm
from kneec_runtime.models.encoders.discovery import (
    EncoderMethod,
    FoundEncoder,
    UnsuitableEncoderError,
    find_encoders,
    intercepted,
)
from kneec_runtime.models.encoders.encoder import PlainEncoder
from kneec_runtime.models.encoders.stages import digests
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.user_models import ModelInput, call_module
from kneec_runtime.plan import batch_size
from kneec_runtime.plan.measurements import EncoderWork
from kneec_runtime.plan.routes import even_size


class EncoderListing:
    """The encoder calls that one member makes for a study. It is empty if they cannot be accelerated."""

    def __init__(self, loaded: LoadedMember, given: Callable[[], ModelInput]) -> None:
        self._member = loaded.member.name
        self._encoders = find_encoders(loaded.model)
        self._calls: list[tuple[EncoderCall, PlainEncoder]] = []
        recorder = CallRecorder(SUBSAMPLE_SIZE["fp32"])
        try:
            if self._encoders:
                with intercepted(self._encoders, recorder):
                    call_module(self._member, loaded.model, given(), half=False)
            self._calls = [(call, call.as_stages()[0]) for call in recorder.calls.values()]
        except (UnsuitableEncoderError, RunError, RuntimeError, AssertionError):
            pass  # An error in the module itself is reported later, when the whole module is measured.

    def stage_digests(self, seen: dict[str, Tensor]) -> Iterator[str]:
        """Yields a hash for each encoder stage, which is equal for members that can share that stage.

        `seen` holds a sample of the images in each call of the family's earlier members, and is updated.
        """
        for index, (call, plain) in enumerate(self._calls):
            seen[f"{self._member} {index}"] = call.probe_images
            first = next(name for name, images in seen.items() if torch.equal(images, call.probe_images))
            yield from digests(plain.modules, f"{first} {index}")

    def in_batches(self) -> AbstractContextManager[None]:
        """A context in which the encoders use a GPU's batch size, so that memory is counted correctly."""

        def answer(encoder: FoundEncoder, method: EncoderMethod, images: Tensor) -> Any:
            size = batch_size(math.isqrt(math.prod(images.shape[2:])), cuda=True)
            outputs = [method(encoder.plain, batch) for batch in images.split(size)]
            return OutputForm.of(outputs[0]).join([tree_leaves(output) for output in outputs], images)

        return intercepted(self._encoders, answer) if self._calls else nullcontext()

    def work(self, gmac: float, images: int | None = None) -> EncoderWork | None:
        """Returns the work of each encoder stage, or None if no encoder can be accelerated.

        `gmac` is the whole module's work for a study with `images` encoder images, by default the recorded
        study.
        """
        if not self._calls:
            return None
        stage_gmac, parameters, given, padded = [], [], 0, 0
        for call, plain in self._calls:
            size = even_size(max(call.lengths), batch_size(call.resolution, cuda=True))
            given += sum(call.lengths)
            padded += sum(math.ceil(length / size) * size for length in call.lengths)
            values = call.probe_images[:1]
            for stage in plain.modules:
                with flop_counter() as flops:
                    values = stage(values)
                stage_gmac.append(flops.get_total_flops() / 2e9 * sum(call.lengths))
                parameters.append(count_resident_values(stage))
        total = max(gmac * given / (images or given), sum(stage_gmac))
        return EncoderWork(
            stage_shares=tuple(round(each / total, 6) for each in stage_gmac),
            stage_parameters=tuple(parameters),
            padding=round(padded / given, 3),
        )
