"""Puts each built-in member's encoder on its route."""

import math
from collections.abc import Hashable
from pathlib import Path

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
from kneec_runtime.models.routes.ladder import Choice, Ladder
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
            self._choices[key] = self._choose_anew(loaded, network, batching, self._verdict_file(family, key))
        return self._choices[key]

    def _choose_anew(
        self, loaded: Loaded, network: Network, batching: Batching, verdict: Path | None
    ) -> Choice[Encoder]:
        family, candidates = loaded.family, self._store.candidates(loaded, network)
        if verdict and verdict.exists():
            eager = next(candidate for candidate in candidates if candidate.route == "eager").build()
            assert eager
            return Choice(eager, "eager", "another lane on this CPU found that it agrees with fp32")
        prepare = Preparation(family.resolution, loaded.normalisation)
        images = prepare(probe_windows(family.resolution, self._device)).to(self._device.target)
        probe = Probe(images, plain_features(network, images))
        choice = self._ladder(network, batching).choose(candidates, probe, family.pinned_route)
        if verdict and choice.route == "eager":
            verdict.touch()
        return choice

    def _verdict_file(self, family: Family, key: Hashable) -> Path | None:
        """The file that says that the eager route agreed. CPU lanes share it, since a check takes seconds."""
        compiles = family.pinned_route == "compiled" or self._plan.task.kind == "calibrate"
        if self._scratch is None or self._device.half or compiles:
            return None
        return self._scratch / f"agreed-{digest(repr(key))}"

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
