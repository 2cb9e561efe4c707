"""Puts each built-in member's encoder on its route."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device
from kneec_runtime.models.encoders.checks import plain_features
from kneec_runtime.models.encoders.encoder import Encoder
from kneec_runtime.models.encoders.store import Store, origin
from kneec_runtime.models.images import Preparation
from kneec_runtime.models.loading import Loaded
from kneec_runtime.models.network import Network
from kneec_runtime.models.routes.agreement import Probe, probe_windows
from kneec_runtime.models.routes.compiler import Compiler
from kneec_runtime.models.routes.ladder import Candidate, Choice, Ladder
from kneec_runtime.models.routes.workload import planned_images
from kneec_runtime.plan import BuiltinModel, Family, Plan, digest
from kneec_runtime.plan.routes import even_batch_size


class Router:
    def __init__(
        self, plan: Plan, device: Device, compiler: Compiler, studies: float, scratch: Path | None
    ) -> None:
        self._plan, self._device, self._compiler, self._studies = plan, device, compiler, studies
        self._scratch = scratch
        self._store = Store(plan, half=device.half)
        self._ladders: dict[Hashable, Ladder] = {}
        self._choices: dict[Hashable, Choice[Encoder]] = {}

    def choose(self, loaded: Loaded, network: Network, batching: Batching) -> Choice[Encoder]:
        """Members with the very same encoder, such as heads on a frozen one, are checked once."""
        family = loaded.family
        key = origin(loaded, network), loaded.normalisation, family.pinned_route, batching.size
        if key not in self._choices:
            candidates = self._store.candidates(loaded, network)
            check = partial(self._checked, loaded, network, batching, candidates)
            if self._scratch and self._shares_verdicts(family):
                self._choices[key] = _checked_once(self._scratch / digest(repr(key)), check, candidates)
            else:
                self._choices[key] = check()
        return self._choices[key]

    def _checked(
        self, loaded: Loaded, network: Network, batching: Batching, candidates: Sequence[Candidate[Encoder]]
    ) -> Choice[Encoder]:
        family = loaded.family
        prepare = Preparation(family.resolution, loaded.normalisation)
        images = prepare(probe_windows(family.resolution, self._device)).to(self._device.target)
        probe = Probe(images, plain_features(network, images))
        return self._ladder(network, batching).choose(candidates, probe, family.pinned_route)

    def _shares_verdicts(self, family: Family) -> bool:
        """A check takes a CPU seconds. A GPU, or a compiler, needs it in every lane as a warm-up."""
        eager = family.pinned_route in (None, "eager") and self._plan.task.kind != "calibrate"
        return eager and not self._device.half

    def _ladder(self, network: Network, batching: Batching) -> Ladder:
        architecture = network.architecture
        name = f"{architecture.untagged}@{architecture.resolution} {architecture.readout} x{batching.size}"
        if (key := (name, batching.padded)) not in self._ladders:
            kind = self._compilation(network.family)
            alike = [f for f in self._plan.families if self._compilation(f) == kind and not f.pinned_route]
            calibrating = self._plan.task.kind == "calibrate"
            images = math.inf if calibrating else planned_images(self._plan, alike, self._studies)
            own = Batching(batching.size, batching.padded)  # the lane may halve its own later
            self._ladders[key] = Ladder(name, self._device, own, self._compiler, images)
        return self._ladders[key]

    def _compilation(self, family: Family) -> Hashable:
        """Equal for families that one compilation serves."""
        encoder = family.model.encoder.partition(".")[0] if isinstance(family.model, BuiltinModel) else None
        size = even_batch_size(family, self._plan.group_of(family).input, cuda=self._device.fixed_batches)
        return encoder, family.resolution, size


def _checked_once(
    verdict: Path, check: Callable[[], Choice[Encoder]], candidates: Sequence[Candidate[Encoder]]
) -> Choice[Encoder]:
    """Takes the eager route unchecked if the file `verdict` says that another lane found it sound."""
    # Waits for a lane that is checking this encoder. The lock ends with that process, should it die.
    with FileLock(verdict.with_suffix(".lock")):
        if not verdict.exists():
            if (choice := check()).route == "eager":
                verdict.touch()
            return choice
    encoder = next(candidate for candidate in candidates if candidate.route == "eager").build()
    assert encoder
    return Choice(encoder, "eager", "another lane on this CPU found that it agrees with fp32")
