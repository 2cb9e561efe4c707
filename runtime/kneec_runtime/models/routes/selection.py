"""Picks the fastest form of an encoder that agrees with its plain fp32 form."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, get_args

from torch import Tensor

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, is_out_of_memory
from kneec_runtime.models.routes.agreement import TOLERANCE, AgreementProbe
from kneec_runtime.models.routes.compiler import (
    PINNED_TIME_LIMIT_SECONDS,
    TorchCompiler,
    first_line,
    time_limit,
)
from kneec_runtime.models.routes.overflow import OverflowHistory
from kneec_runtime.plan import Route
from kneec_runtime.plan.routes import is_worth_compiling, milliseconds

ROUTES: tuple[Route, ...] = get_args(Route)
_TIMED_CALLS = 3
_MIN_SPEEDUP = 1.03
"""The speed-up that a route needs to replace another. It is larger than the noise between timings."""


@dataclass(frozen=True)
class RouteCandidate[Forward: Callable[[Tensor], Any]]:
    """One way to run an encoder. If a route has several candidates, `form` tells them apart."""

    route: Route
    build: Callable[[], Forward | None]
    """Builds the candidate when it is tried, or returns None if it does not apply to this encoder."""
    form: str = ""

    @property
    def name(self) -> str:
        return f"{self.route} {self.form}".strip()


@dataclass(eq=False)
class RouteChoice[Forward: Callable[[Tensor], Any]]:
    """An encoder's current route and the reason for it. Members that share an encoder share this object."""

    forward: Forward
    route: Route
    reason: str
    uncompiled: "RouteChoice[Forward] | None" = None
    """The verified fallback that is used if the compiled code fails later."""
    overflows: OverflowHistory = field(default_factory=OverflowHistory)

    def overflow_recurs(self, overflowed: int, batches: int) -> bool:
        """Records how many of a study's batches overflowed fp16, and returns whether to switch to fp32."""
        self.overflows.add_study(overflowed, batches)
        return self.route != "fp32" and self.overflows.recurs

    def leave_compiler(self, reason: str) -> None:
        if fallback := self.uncompiled:
            self.move(fallback.forward, fallback.route, reason)

    def move(self, forward: Forward, route: Route, reason: str) -> None:
        self.forward, self.route, self.reason, self.uncompiled = forward, route, reason, None


@dataclass
class RouteSelector:
    """Chooses the routes for all encoders of one architecture and batch shape.

    Accuracy depends on the weights, so it is checked for each encoder. Speed and compiler failures do not, so
    they are found only once.
    """

    name: str
    device: Device
    batching: Batching
    compiler: TorchCompiler
    planned_images: float
    """The number of images that these encoders will process on this lane.

    Infinity forces a try at compiling.
    """
    _seconds: dict[str, float] = field(default_factory=dict, init=False)
    _failures: dict[str, str] = field(default_factory=dict, init=False)

    def choose[Forward: Callable[[Tensor], Any]](
        self,
        candidates: Sequence[RouteCandidate[Forward]],
        probe: AgreementProbe,
        pinned: Route | None = None,
    ) -> RouteChoice[Forward]:
        """Returns the best candidate route that agrees with the probe.

        Compiled routes are tried only if compiling could pay off.

        `candidates` must be in the order of `ROUTES`, and must end with the unmodified fp32 form.
        """
        usable = [each for each in candidates if self.device.half or each.route != "autocast"]
        usable = [each for each in usable if ROUTES.index(each.route) >= ROUTES.index(pinned or ROUTES[0])]
        compiled = [each for each in usable if each.route == "compiled"]
        remaining = (each for each in usable if each.route != "compiled")
        reasons: list[str] = []
        # Candidates are built one by one, and those after the first that agrees stay in `remaining`.
        first, forward = next(
            (c, f) for c in remaining if (f := self._checked(c, probe, reasons)) is not None
        )
        choice = RouteChoice(forward, first.route, "")
        if pinned == "compiled":
            choice = self._fastest(choice, math.inf, compiled, probe, reasons)
        elif not pinned and (self.device.half or self.planned_images == math.inf):
            seconds = self._seconds_per_image(first, forward, probe)
            if is_worth_compiling(seconds * self.planned_images):
                # Some cards are slower in fp16. A CPU that emulates it always is, which proves nothing.
                alternatives = [*compiled, *(remaining if self.device.cuda else ())]
                choice = self._fastest(choice, seconds, alternatives, probe, reasons)
            else:
                reasons.append("the run is too short for compiling to save time")
        elif not pinned:
            reasons.append("a CPU compiles only families that are pinned to the compiled route")
        choice.reason = "; ".join([f"{pinned} is pinned", *reasons] if pinned else reasons)
        return choice

    def _fastest[Forward: Callable[[Tensor], Any]](
        self,
        choice: RouteChoice[Forward],
        seconds: float,
        alternatives: Sequence[RouteCandidate[Forward]],
        probe: AgreementProbe,
        reasons: list[str],
    ) -> RouteChoice[Forward]:
        """The fastest accurate alternative that clearly beats `seconds` per image, or else `choice`."""
        best, pinned = choice, seconds == math.inf
        limit = PINNED_TIME_LIMIT_SECONDS if pinned else time_limit(seconds * self.planned_images)
        if not pinned:
            reasons.append(f"{choice.route} took {milliseconds(seconds)} an image")
        for alternative in alternatives:
            known_slower = self._seconds.get(alternative.name, 0) * _MIN_SPEEDUP >= seconds
            forward = None if known_slower else self._tried(alternative, probe, reasons, limit)
            if forward is not None or known_slower:
                reasons.append(
                    f"{alternative.name} took {milliseconds(self._seconds[alternative.name])} an image"
                )
            if forward is not None and self._seconds[alternative.name] * _MIN_SPEEDUP < seconds:
                seconds = self._seconds[alternative.name]
                best = RouteChoice(
                    forward, alternative.route, "", choice if alternative.route == "compiled" else None
                )
        return best

    def _tried[Forward: Callable[[Tensor], Any]](
        self,
        alternative: RouteCandidate[Forward],
        probe: AgreementProbe,
        reasons: list[str],
        limit_seconds: float,
    ) -> Forward | None:
        """Checks and times an optional candidate.

        If it fails, the reason is recorded and None is returned.
        """
        name, compiles = f"{self.name} {alternative.name}", alternative.route == "compiled"
        failure = self._failures.get(alternative.name) or (self.compiler.refusal(name) if compiles else None)
        if not failure:
            try:
                with self.compiler.trial(name, limit_seconds) if compiles else nullcontext():
                    if (forward := self._agreeing(alternative, probe, reasons)) is not None:
                        self._seconds_per_image(alternative, forward, probe)
                    return forward
            except Exception as error:
                failure = self._failures[alternative.name] = first_line(error)
            self.device.synchronize()  # raises if the failure broke the device, so that the lane is replaced
            self.device.release()
        reasons.append(f"{alternative.name} failed: {failure}")
        return None

    def _checked[Forward: Callable[[Tensor], Any]](
        self, candidate: RouteCandidate[Forward], probe: AgreementProbe, reasons: list[str]
    ) -> Forward | None:
        """A candidate's function if it works and is accurate. Out-of-memory errors are left to the lane."""
        try:
            return self._agreeing(candidate, probe, reasons)
        except Exception as error:
            if is_out_of_memory(error) or candidate.route == "fp32":
                raise
            reasons.append(f"{candidate.name} failed: {first_line(error)}")
            return None

    def _agreeing[Forward: Callable[[Tensor], Any]](
        self, candidate: RouteCandidate[Forward], probe: AgreementProbe, reasons: list[str]
    ) -> Forward | None:
        """Builds a candidate route, and tests its accuracy at the real batch size.

        The test also warms up that shape.
        """
        forward = candidate.build()
        if forward is None or candidate.route == "fp32":
            return forward
        error = probe.error(self.batching(forward, probe.images))
        if error <= TOLERANCE[self.device.precision]:
            return forward
        problem = "was not finite" if error == math.inf else f"differed from fp32 by {error:.1%}"
        reasons.append(f"{candidate.name} {problem}")
        return None

    def _seconds_per_image[Forward: Callable[[Tensor], Any]](
        self, candidate: RouteCandidate[Forward], forward: Forward, probe: AgreementProbe
    ) -> float:
        if candidate.name not in self._seconds:
            images, _ = next(Batching(self.batching.size, padded=True).split(probe.images))
            self._seconds[candidate.name] = best_seconds(forward, images, self.device) / len(images)
        return self._seconds[candidate.name]


def best_seconds(forward: Callable[[Tensor], Any], images: Tensor, device: Device) -> float:
    times = []
    for _ in range(_TIMED_CALLS):
        device.synchronize()
        start = time.perf_counter()
        forward(images)
        device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
