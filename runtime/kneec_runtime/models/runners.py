"""Runs the members that are given the same images."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from kneec_runtime.errors import PluginError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Stopwatch
from kneec_runtime.models.encoders.encoder import Encoder, encode
from kneec_runtime.models.images import Preparation, gather
from kneec_runtime.models.network import needs_encoding
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.routes.ladder import Choice
from kneec_runtime.models.study import Study
from kneec_runtime.models.user_models import ModelInput, call_module, model_input
from kneec_runtime.models.windows import distinct_images, lay_out, windows_given
from kneec_runtime.plan import Family
from kneec_runtime.plan.competition import findings_help

NO_ENCODER = Encoder(())
_OVERFLOW_RECURRED = "fp16 overflowed in several studies"


@dataclass(frozen=True)
class Ready:
    """A member as a lane holds it."""

    name: str
    family: Family
    columns: Tensor
    module: nn.Module
    """The head, or all of a plug-in model."""
    choice: Choice[Encoder] = field(default_factory=lambda: Choice(NO_ENCODER, "fp32", ""))
    """Its route, and the encoder that a built-in head reads."""
    width: int = 0


@dataclass(frozen=True)
class Output:
    logits: Tensor
    """[passes, findings], in the model's own order."""
    windows: int
    encoded: int
    """The images that its encoder was given, padding included."""


class Runner(ABC):
    def __init__(self, batching: Batching) -> None:
        self.batching = batching
        self.members: list[Ready] = []
        self.fp32_batches = 0

    @abstractmethod
    def run(self, members: Sequence[Ready], study: Study, stopwatch: Stopwatch) -> dict[str, Output]: ...


class BuiltinRunner(Runner):
    """Builds each batch of images once and hands it to every encoder."""

    def __init__(self, batching: Batching, prepare: Preparation) -> None:
        super().__init__(batching)
        self._prepare = prepare

    def run(self, members: Sequence[Ready], study: Study, stopwatch: Stopwatch) -> dict[str, Output]:
        family, upload = members[0].family, study.device.upload
        layout = lay_out(family, study.settings, study.volume, family.window_counts)
        needed = needs_encoding(family, torch.from_numpy(layout.mask)).numpy()
        distinct, rows = distinct_images(layout, study.copies, needed)
        row_of, mask = upload(rows), upload(layout.mask)
        # In this order, encoders that begin with the same stages follow one another.
        ordered = sorted(members, key=lambda member: _stage_order(member.choice.forward))
        batches = list(self.batching.split(upload(distinct))) if len(distinct) else []
        features = self._encode(ordered, batches, study, stopwatch)
        outputs, encoded = {}, sum(len(batch) for batch, _ in batches)
        for member, parts in zip(ordered, features, strict=True):
            blank = torch.zeros(1, member.width, device=study.device.target)
            given = torch.cat([*parts, blank])[row_of]
            windows = windows_given(family, study.settings, *given.shape[:2])
            outputs[member.name] = Output(member.module(given, mask), windows, encoded)
            stopwatch.charge(member.name)
        return outputs

    def _images(self, study: Study, rows: Tensor) -> Tensor:
        flipped = rows[:, 3] if self.members[0].family.view == "mirrored" else None
        images: Tensor = self._prepare(gather(study.pixels, rows[:, :3], flipped))
        return images

    def _encode(
        self, members: Sequence[Ready], batches: list[tuple[Tensor, int]], study: Study, stopwatch: Stopwatch
    ) -> list[list[Tensor]]:
        """float32 features by member and batch."""
        encoders = [member.choice.forward for member in members]
        features: list[list[Tensor]] = [[] for _ in members]
        for rows, count in batches:
            results = encode(encoders, self._images(study, rows))
            for member, parts, result in zip(members, features, results, strict=True):
                parts.append(result[:count].float())
                stopwatch.charge(member.name)
        if study.device.half and batches:
            # The only wait for the device, after all the work has been queued.
            redone: dict[tuple[Encoder, int], Tensor] = {}
            for index, batch in _not_finite(features):
                if members[index].choice.route == "fp32":
                    continue
                rows, count = batches[batch]
                if (key := (encoders[index], batch)) not in redone:
                    redone[key] = encoders[index].in_fp32(self._images(study, rows))[:count]
                features[index][batch] = redone[key]
                stopwatch.charge(members[index].name)
            self.fp32_batches += len(redone)
            overflowed = Counter(encoder for encoder, _ in redone)
            for choice in {member.choice for member in members}:
                if choice.overflow_recurs(overflowed[choice.forward], len(batches)):
                    choice.move(choice.forward.widened(), "fp32", _OVERFLOW_RECURRED)
        return features


def _stage_order(encoder: Encoder) -> list[int]:
    return [encoder.compiled, *map(id, encoder.stages)]


def _not_finite(features: list[list[Tensor]]) -> list[list[int]]:
    """The member and batch of each result that overflowed."""
    finite = torch.stack([part.isfinite().all() for parts in features for part in parts])
    return (~finite).view(len(features), -1).nonzero().tolist()


class PluginRunner(Runner):
    """Gives each model the whole study. Its layers are unknown, so fp16 is left to autocast."""

    def run(self, members: Sequence[Ready], study: Study, stopwatch: Stopwatch) -> dict[str, Output]:
        family = members[0].family
        batch = model_input(family, study)
        images = batch.images.shape[1] if isinstance(batch, Batch) else family.images(study.settings)
        windows = windows_given(family, study.settings, 1, images)
        outputs = {}
        for member in members:
            half = member.choice.route == "autocast"
            logits = call_plugin(member, batch, half=half)
            if overflowed := half and not logits.isfinite().all():
                self.fp32_batches += 1
                logits = call_plugin(member, batch, half=False)
            if member.choice.overflow_recurs(int(overflowed), 1):
                member.choice.move(NO_ENCODER, "fp32", _OVERFLOW_RECURRED)
            outputs[member.name] = Output(logits, windows, images)
            stopwatch.charge(member.name)
        return outputs


def call_plugin(member: Ready, given: ModelInput, *, half: bool) -> Tensor:
    """The member's logits [1, findings]."""
    subject = f"member {member.name}: its plug-in model"
    logits = call_module(subject, member.module, given, half=half)
    count = len(member.columns)
    wanted = [[count], [1, count]] if member.family.takes_arrays else [[1, count]]
    found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if not isinstance(logits, Tensor) or found not in wanted:
        outputs = logits.shape[-1] if isinstance(logits, Tensor) and logits.ndim else count
        help = f"\n  help: {findings_help(outputs)}" if 0 < outputs < count else ""
        raise PluginError(f"{subject} returned {found}, not logits {' or '.join(map(str, wanted))}{help}")
    return logits.float().reshape(1, count)
