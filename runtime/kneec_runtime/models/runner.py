"""Runs members on one study, and redoes in fp32 whatever overflowed fp16."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.device import Device, Stopwatch
from kneec_runtime.models.encoders.encoder import Encoder
from kneec_runtime.models.encoders.sharing import EncoderPass, SharedWork, total_of
from kneec_runtime.models.members import LaneMember, MemberOutput
from kneec_runtime.models.routes.agreement import is_finite
from kneec_runtime.models.routes.selection import RouteChoice
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.plan import Route

_START_UP = ""
"""The stopwatch label for one-off work, which is left out of every member's time."""


class StudyRunner:
    """Runs a lane's members on one study, sharing work between them and redoing fp16 overflows."""

    def __init__(self, members: Sequence[LaneMember], device: Device, stopwatch: Stopwatch) -> None:
        """`members` lists everything that will run on the study, including the learned steps."""
        self._waiting, self._device, self._stopwatch = list(members), device, stopwatch
        self._shared = SharedWork()
        self.fp32_batches = 0
        self.routes: dict[str, Route] = {}
        """The route that each member was timed on."""

    def run(self, members: Sequence[LaneMember], study: StudyTensors) -> dict[str, MemberOutput]:
        """Runs members that have the same input, and synchronises with the device only after the last one."""
        shared, self._shared = self._shared, SharedWork()  # A failure thus frees all that was kept.
        self._prepare(members, study, shared)
        waiting, encodings, outputs = list(self._waiting), [], {}
        for member in members:
            waiting.remove(member)
            self.routes[member.name], _ = member.route
            later = [encoder.choice.forward for other in waiting for encoder in other.encoders]
            encodings.append(EncoderPass(member.name, shared, later, self._device.half))
            outputs[member.name] = member(study, encodings[-1], autocast=member.autocast)
            self._stopwatch.charge(member.name)
        if self._device.half:
            self._redo_overflows(members, study, encodings, outputs)
        self._prepare(members, study, shared)  # The study may have called an encoder in a new way.
        shared.drop_inputs()
        self._waiting, self._shared = waiting, shared
        return outputs

    def _prepare(self, members: Sequence[LaneMember], study: StudyTensors, shared: SharedWork) -> None:
        for member in members:
            member.prepare(study, shared)
        self._stopwatch.charge(_START_UP)

    def _redo_overflows(
        self,
        members: Sequence[LaneMember],
        study: StudyTensors,
        encodings: Sequence[EncoderPass],
        outputs: dict[str, MemberOutput],
    ) -> None:
        totals = [
            [*(batch.total for batch in encoding.encoded), self._total(outputs[member.name])]
            for member, encoding in zip(members, encodings, strict=True)
        ]
        encoded: Counter[RouteChoice[Encoder]] = Counter()
        overflowed = encoded.copy()
        for member, encoding, (*batches, finite) in zip(members, encodings, _are_finite(totals), strict=True):
            redo = {place for place, is_valid in enumerate(batches) if not is_valid}
            encoded.update(batch.choice for batch in encoding.encoded)
            overflowed.update(encoding.encoded[place].choice for place in redo)
            if redo:
                outputs[member.name] = self._again(member, study, encoding, redo, autocast=member.autocast)
                finite = is_finite(outputs[member.name].value)
            if member.autocast:
                if not finite:
                    self.fp32_batches += 1
                    outputs[member.name] = self._again(member, study, encoding, redo, autocast=False)
                member.record_overflow(not finite)
        for choice, count in encoded.items():
            if choice.overflow_recurs(overflowed[choice], count):
                choice.move(choice.forward.to_fp32(), "fp32", "fp16 overflowed in several studies")

    def _total(self, output: MemberOutput) -> Tensor:
        tensors = [leaf for leaf in tree_leaves(output.value) if isinstance(leaf, Tensor)]
        return total_of([torch.zeros((), device=self._device.target), *tensors])

    def _again(
        self, member: LaneMember, study: StudyTensors, first: EncoderPass, redo: set[int], *, autocast: bool
    ) -> MemberOutput:
        encoding = EncoderPass(member.name, first.shared, half=True, redo=redo)
        output = member(study, encoding, autocast=autocast)
        self.fp32_batches += encoding.fp32_batches
        self._stopwatch.charge(member.name)
        return output


def _are_finite(totals: Sequence[Sequence[Tensor]]) -> list[list[bool]]:
    finite = iter(torch.stack([total for own in totals for total in own]).isfinite().tolist())
    return [[next(finite) for _ in own] for own in totals]
