"""Speeds up a user's module by running its timm encoders on the same fast routes as built-in families."""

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
"""The limit on verifications. One runs on the first study, and another when an encoder gets a new input."""


@dataclass(frozen=True)
class _RoutedCall:
    """A recorded call of an encoder, with the route that was chosen for it."""

    recorded: EncoderCall
    routed: RoutedEncoder

    @property
    def description(self) -> str:
        choice = self.routed.choice
        return f"{self.recorded.label} is {choice.route}" + (f": {choice.reason}" if choice.reason else "")


class AcceleratedModule:
    """Wraps a user's module, and replaces the calls of its timm encoders with faster equivalents.

    A faster encoder is used only after the whole module's output has been verified against the original's.
    """

    def __init__(
        self, subject: str, module: nn.Module, family: Family, router: Router, device: Device
    ) -> None:
        """`subject` names the module at the start of any error message."""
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
        """The module's routed encoders, starting with the one that encodes the most pixels."""
        calls = sorted(self._calls.values(), key=lambda call: -call.recorded.pixels)
        return [call.routed for call in calls]

    @property
    def route(self) -> tuple[Route, str]:
        """The route of the busiest encoder, and a description of how each encoder is being run."""
        reasons = [call.description for key, call in self._calls.items() if key in self._verified]
        if reasons:
            reasons = ["the whole model agreed with the untouched module", *reasons, *self._reasons]
            return self.routed[0].choice.route, "; ".join(reasons)
        waiting = ["its timm encoders have not been verified on a study yet"] if self._encoders else []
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
        # If the original module fails too, the study is at fault, so the faster encoders are kept.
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
        """Handles an intercepted encoder call, on a fast route if a similar call has been verified."""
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
        """Whether this call has far more images than the one for which the batch size was chosen."""
        return min(length, self._device.batch_size(call.recorded.resolution)) > 2 * max(call.recorded.lengths)

    @property
    def needs_verification(self) -> bool:
        return bool(self._encoders) and self._verification_due and self._verifications < _MAX_VERIFICATIONS

    def verify(self, given: ModelInput) -> None:
        """Chooses a route for each new encoder call, and compares the module's output with the original's."""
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
        for encoder in {call.encoder for call in recorder.calls.values()}:
            encoder.remember_state()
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
        """Calls the module and restores the random state, so that compared runs draw the same numbers."""
        with torch.random.fork_rng([self._device.target] if self._device.cuda else []):
            return self._call(given, handler, half=half)

    def _run_on_subsample(
        self, count: int, encoder: FoundEncoder, method: EncoderMethod, images: Tensor
    ) -> Any:
        call = self._calls[call_key(encoder, method, images)]
        outputs = call.routed.batching(call.routed.choice.forward, subsample(images, count))
        return call.recorded.form.join(repeated(tree_leaves(outputs), len(images)), images)


def _resized(routed: RoutedEncoder, scale: float) -> RoutedEncoder:
    """Adapts a route to an image size that was not verified.

    It is not compiled, as the size may not recur.
    """
    size = max(int((routed.batching.size or 1) * min(scale, 1)), 1)
    return RoutedEncoder(routed.choice.uncompiled or routed.choice, Batching(size))


def _reason(error: Exception) -> str:
    """An error's summary as the reason to stop accelerating. Errors that the lane can fix are raised."""
    if is_out_of_memory(error) or isinstance(error, CompiledRouteError):
        raise error
    return first_line(error)
