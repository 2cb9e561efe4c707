"""Chooses the route, such as compiled or eager, for every encoder in a lane, whether built in or a user's."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device
from kneec_runtime.models.encoders.call_recording import CallRecorder, EncoderCall
from kneec_runtime.models.encoders.checks import plain_features
from kneec_runtime.models.encoders.encoder import Encoder, PlainEncoder
from kneec_runtime.models.encoders.stage_cache import StageCache
from kneec_runtime.models.images import Preprocessor
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.network import Network
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.models.routes.agreement import AgreementProbe, probe_windows
from kneec_runtime.models.routes.compiler import TorchCompiler
from kneec_runtime.models.routes.selection import RouteCandidate, RouteChoice, RouteSelector
from kneec_runtime.models.routes.workload import planned_images
from kneec_runtime.plan import BuiltinModel, Family, Member, Plan, batch_size, digest
from kneec_runtime.plan.routes import even_batch_size, even_size


class Router:
    """Chooses and caches the routes of one lane's encoders, and lets members share identical stages."""

    def __init__(
        self, plan: Plan, device: Device, compiler: TorchCompiler, studies: float, scratch: Path | None
    ) -> None:
        self._plan, self._device, self._compiler, self._studies = plan, device, compiler, studies
        self._scratch = scratch
        self._stage_cache = StageCache(half=device.half)
        self._selectors: dict[Hashable, RouteSelector] = {}
        self._choices: dict[Hashable, RouteChoice[Encoder]] = {}
        self._batchings: dict[Hashable, Batching] = {}

    def choose(self, loaded: LoadedMember, network: Network, batching: Batching) -> RouteChoice[Encoder]:
        """Chooses the route for a built-in member's encoder.

        An encoder that members share is checked once.
        """
        family = loaded.family
        source = _origin(loaded, network)
        key = source, loaded.normalisation, family.pinned_route, batching.size
        if key not in self._choices:
            plain = PlainEncoder(network.stages())
            candidates = self._stage_cache.candidates(plain, source, self._stages_to_compare(loaded, plain))
            check = partial(self._checked, loaded, network, batching, candidates)
            if self._scratch and self._shares_verdicts(family):
                self._choices[key] = _checked_once(self._scratch / digest(repr(key)), check, candidates)
            else:
                self._choices[key] = check()
        return self._choices[key]

    def _checked(
        self,
        loaded: LoadedMember,
        network: Network,
        batching: Batching,
        candidates: Sequence[RouteCandidate[Encoder]],
    ) -> RouteChoice[Encoder]:
        family = loaded.family
        prepare = Preprocessor(family.resolution, loaded.normalisation)
        images = prepare(probe_windows(family.resolution, self._device)).to(self._device.target)
        probe = AgreementProbe(images, plain_features(network, images))
        architecture = network.architecture
        name = f"{architecture.untagged}@{architecture.resolution} {architecture.readout}"
        return self._selector(name, family, batching).choose(candidates, probe, family.pinned_route)

    def _stages_to_compare(self, loaded: LoadedMember, plain: PlainEncoder) -> int:
        """Returns how many leading stages might be shared with another member, according to the lock.

        This only limits the search, and the loaded weights decide. Members with an identical encoder are
        ignored, since they share it without any hashing.
        """
        families, mine = self._plan.steps_and_families, _declared(loaded.family, loaded.member)
        if loaded.family.encoder_weights and any(family.model.kind == "plugin" for family in families):
            return len(plain.modules)  # A user's module may hold this frozen encoder too.
        others = [m for family in families for m in family.members if _declared(family, m) != mine]
        return max((common_length(loaded.member.stages, m.stages) for m in others), default=0)

    def batching_for(self, family: Family, call: EncoderCall) -> Batching:
        """Returns the batch size for a recorded encoder call, shared with all calls of the same shape."""
        size = even_size(max(call.lengths), batch_size(call.resolution, cuda=self._device.fixed_batches))
        padded = pads_batches(self._plan, family, self._device)
        # Members can only share work on batches of one size, so they halve it together.
        return self._batchings.setdefault((call.probe_images.shape, size, padded), Batching(size, padded))

    def choose_for_call(
        self, family: Family, call: EncoderCall, recorder: CallRecorder, batching: Batching
    ) -> RouteChoice[Encoder]:
        """Chooses the route for one of the encoder calls that `recorder` found in a user's module."""
        plain, probe = call.as_stages()
        shapes = [weight.shape for module in plain.modules for weight in module.parameters()]
        structure = digest(repr((call.method, call.probe_images.shape, shapes)))
        name = f"{type(call.encoder.plain).__name__}@{call.resolution} {structure}"
        # Scale the plan's image count, so that the route does not depend on which study comes first.
        share = call.pixels / sum(other.pixels for other in recorder.calls.values())
        if family.takes_arrays and not family.measured:
            share = sum(call.lengths)  # Without a lock, the plan counts one image a study.
        selector = self._selector(name, family, batching, share)
        return selector.choose(self._stage_cache.candidates(plain), probe, family.pinned_route)

    def _shares_verdicts(self, family: Family) -> bool:
        """Whether lanes may share one check.

        It is slow on a CPU, but GPUs and compiled code need it to warm up.
        """
        eager = family.pinned_route in (None, "eager") and self._plan.task.kind != "calibrate"
        return eager and not self._device.half

    def _selector(self, encoder: str, family: Family, batching: Batching, share: float = 1) -> RouteSelector:
        """Returns the selector for an encoder. `share` is its image count relative to the plan's count."""
        name = f"{encoder} x{batching.size}"
        if (key := (name, batching.padded)) not in self._selectors:
            kind, models = self._compilation(family), self._plan.steps_and_families
            alike = [other for other in models if self._compilation(other) == kind and not other.pinned_route]
            calibrating = self._plan.task.kind == "calibrate"
            images = math.inf if calibrating else share * planned_images(self._plan, alike, self._studies)
            own = Batching(batching.size, batching.padded)  # the lane may halve its own later
            self._selectors[key] = RouteSelector(name, self._device, own, self._compiler, images)
        return self._selectors[key]

    def _compilation(self, family: Family) -> Hashable:
        """Returns a key that is equal for families whose encoders can use the same compiled code."""
        model = family.model
        encoder = model.encoder.partition(".")[0] if isinstance(model, BuiltinModel) else model.code
        size = even_batch_size(family, self._plan.group_of(family).input, cuda=self._device.fixed_batches)
        return encoder, family.resolution, size


def pads_batches(plan: Plan, family: Family, device: Device) -> bool:
    """Whether to pad batches to a fixed size.

    A CPU does so only for compiling, where each new shape is slow.
    """
    return device.fixed_batches or family.pinned_route == "compiled" or plan.task.kind == "calibrate"


def _origin(loaded: LoadedMember, network: Network) -> Hashable:
    """Returns a key that is equal for encoders that were loaded from the same bytes in the same way."""
    family = loaded.family
    part = family.encoder_weights or loaded.member.checkpoint
    return loaded.hashes[part], part.key, family.rename, family.ignore, network.architecture


def _declared(family: Family, member: Member) -> Hashable:
    return family.parts(member)[0], family.rename, member.stages


def _checked_once(
    verdict: Path, check: Callable[[], RouteChoice[Encoder]], candidates: Sequence[RouteCandidate[Encoder]]
) -> RouteChoice[Encoder]:
    """Runs `check`, unless the file `verdict` shows that another lane has verified the eager route."""
    # Waits for a lane that is checking this encoder. The lock ends with that process, should it die.
    with FileLock(verdict.with_suffix(".lock")):
        if not verdict.exists():
            if (choice := check()).route == "eager":
                verdict.touch()
            return choice
    encoder = next(candidate for candidate in candidates if candidate.route == "eager").build()
    assert encoder
    return RouteChoice(encoder, "eager", "another lane on this CPU found that it agrees with fp32")
