"""A user's module whose timm encoders run on the same routes as a built-in family's."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, is_out_of_memory, without_cudnn_benchmark
from kneec_runtime.models.encoders.call_recording import (
    SUBSAMPLE_SIZE,
    CallKey,
    CallRecorder,
    EncoderCall,
    call_key,
    repeated,
    subsample,
)
from kneec_runtime.models.encoders.discovery import (
    CallHandler,
    EncoderMethod,
    FoundEncoder,
    find_encoders,
    intercepted,
)
from kneec_runtime.models.encoders.routing import Router
from kneec_runtime.models.encoders.sharing import EncoderPass, RoutedEncoder
from kneec_runtime.models.routes.agreement import is_finite, outputs_agree
from kneec_runtime.models.routes.compiler import CompiledRouteError, first_line
from kneec_runtime.models.user_models import ModelInput, call_module
from kneec_runtime.plan import Family, Route

_MAX_VERIFICATIONS = 4
"""The first study is one. Another follows when a study calls an encoder in a way that none has before."""


@dataclass(frozen=True)
class _RoutedCall:
    recorded: EncoderCall
    routed: RoutedEncoder

    @property
    def description(self) -> str:
        choice = self.routed.choice
        return f"{self.recorded.label} is {choice.route}" + (f": {choice.reason}" if choice.reason else "")


class AcceleratedModule:
    """No faster encoder is used until the whole module's output has agreed with the untouched module's."""

    def __init__(
        self, subject: str, module: nn.Module, family: Family, router: Router, device: Device
    ) -> None:
        """`subject` starts the message if the module raises."""
        self._subject, self._module, self._family = subject, module, family
        self._router, self._device = router, device
        self._encoders = find_encoders(module)
        self._calls: dict[CallKey, _RoutedCall] = {}
        self._verified: set[CallKey] = set()
        self._verifications, self._verification_due = 0, True
        self._failure: str | None = None
        self._reasons: list[str] = []
        self.batchings: set[Batching] = set()
        self.autocast = device.half and family.pinned_route != "fp32"
        """Whether the code around the encoders runs under autocast."""
        if family.pinned_route in ("autocast", "fp32"):
            self._leave_untouched(f"{family.pinned_route} is pinned")
        elif not self._encoders:
            self._leave_untouched("it has no timm encoder")

    @property
    def routed(self) -> list[RoutedEncoder]:
        """The encoder with the most pixels to encode comes first."""
        calls = sorted(self._calls.values(), key=lambda call: -call.recorded.pixels)
        return [call.routed for call in calls]

    @property
    def route(self) -> tuple[Route, str]:
        """The route of the encoder that has the most to do, and what became of each."""
        reasons = [call.description for key, call in self._calls.items() if key in self._verified]
        if reasons:
            reasons = ["the whole model agreed with the untouched module", *reasons, *self._reasons]
            return self.routed[0].choice.route, "; ".join(reasons)
        waiting = ["its timm encoders have not been proven on a study yet"] if self._encoders else []
        return "autocast" if self.autocast else "fp32", "; ".join([*waiting, *self._reasons])

    def leave_autocast(self, reason: str) -> None:
        self.autocast = False
        self._reasons.append(f"the module's own code runs in fp32, because {reason}")

    def _leave_untouched(self, reason: str) -> None:
        self._encoders, self._calls, self._verified = [], {}, set()
        self._reasons.append(f"the module runs untouched, because {reason}")

    def __call__(self, given: ModelInput, encoding: EncoderPass, *, half: bool) -> Any:
        failure, self._failure = self._failure, None
        if self._encoders and not failure:
            try:
                return self._call(given, partial(self._answer, encoding), half=half)
            except Exception as error:
                failure = _reason(error)
            encoding.encoded.clear()
        # If this raises too, the study is at fault, and the faster encoders stay.
        output = call_module(self._subject, self._module, given, half=half)
        if failure:
            self._leave_untouched(failure)
        return output

    def _call(self, given: ModelInput, handler: CallHandler, *, half: bool) -> Any:
        with intercepted(self._encoders, handler):
            return call_module(self._subject, self._module, given, half=half)

    def _answer(
        self, encoding: EncoderPass, encoder: FoundEncoder, method: EncoderMethod, images: Tensor
    ) -> Any:
        encoder.require_suitable()
        key = call_key(encoder, method, images)
        if key in self._verified:
            call = self._calls[key]
            routed = call.routed
            self._verification_due |= self._is_outgrown(call, len(images))
        elif alike := [verified for verified in self._verified if verified.use == key.use]:
            call = self._calls[alike[0]]
            routed = _resized(call.routed, prod(alike[0].shape) / prod(key.shape))
        else:
            self._verification_due = True
            return method(encoder.plain, images)
        with nullcontext() if key in self._verified else without_cudnn_benchmark():
            outputs = encoding.encode(encoding.batches_of(images, routed), routed)
        return call.recorded.form.join(outputs, images)

    def _is_outgrown(self, call: _RoutedCall, length: int) -> bool:
        """Whether the study that the batch size was chosen on was far smaller than this one."""
        return min(length, self._device.batch_size(call.recorded.resolution)) > 2 * max(call.recorded.lengths)

    @property
    def needs_verification(self) -> bool:
        return bool(self._encoders) and self._verification_due and self._verifications < _MAX_VERIFICATIONS

    def verify(self, given: ModelInput) -> None:
        """Routes each new call of an encoder, and compares the whole output with the untouched module's."""
        try:
            self._verify(given)
        except Exception as error:
            self._failure = _reason(error)
        else:
            self._verifications += 1

    def _verify(self, given: ModelInput) -> None:
        count = SUBSAMPLE_SIZE[self._device.precision]
        recorder = CallRecorder(count)
        expected = self._with_same_seed(given, recorder, half=self.autocast)
        if self.autocast:
            # A module that only fits in memory under autocast is compared with that.
            with suppress(torch.OutOfMemoryError):
                expected = self._with_same_seed(given, CallRecorder(count), half=False)
        if not is_finite(expected):
            return
        for key, call in recorder.calls.items():
            if key not in self._calls or self._is_outgrown(self._calls[key], max(call.lengths)):
                self._verified.discard(key)
                self.batchings.add(batching := self._router.batching_for(self._family, call))
                choice = self._router.choose_for_call(self._family, call, recorder, batching)
                self._calls[key] = _RoutedCall(call, RoutedEncoder(choice, batching))

        def agrees(*, half: bool) -> bool:
            found = self._with_same_seed(given, partial(self._run_on_subsample, count), half=half)
            return outputs_agree(found, expected, self._device.precision)

        if not agrees(half=self.autocast):
            if self.autocast and agrees(half=False):
                self.leave_autocast("autocast changed its output")
            else:
                self._leave_untouched("faster encoders changed its output")
        self._verified, self._verification_due = set(self._calls), False

    def _with_same_seed(self, given: ModelInput, handler: CallHandler, *, half: bool) -> Any:
        """A module that draws random numbers draws the same ones in every run of a proof."""
        with torch.random.fork_rng([self._device.target] if self._device.cuda else []):
            return self._call(given, handler, half=half)

    def _run_on_subsample(
        self, count: int, encoder: FoundEncoder, method: EncoderMethod, images: Tensor
    ) -> Any:
        call = self._calls[call_key(encoder, method, images)]
        outputs = call.routed.batching(call.routed.choice.forward, subsample(images, count))
        return call.recorded.form.join(repeated(tree_leaves(outputs), len(images)), images)


def _resized(routed: RoutedEncoder, scale: float) -> RoutedEncoder:
    """For images of a size that the proof did not meet. Sizes may never recur, so nothing is compiled."""
    size = max(int((routed.batching.size or 1) * min(scale, 1)), 1)
    return RoutedEncoder(routed.choice.uncompiled or routed.choice, Batching(size))


def _reason(error: Exception) -> str:
    """Why the module must run untouched. What the lane can recover from is raised again."""
    if is_out_of_memory(error) or isinstance(error, CompiledRouteError):
        raise error
    return first_line(error)
