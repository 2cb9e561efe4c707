"""Everything that one device computes: all members of a plan, on one study at a time."""

import time
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, Stopwatch, is_out_of_memory
from kneec_runtime.models.encoders import checks
from kneec_runtime.models.encoders.encoder import Encoder
from kneec_runtime.models.encoders.store import Store
from kneec_runtime.models.images import Preparation
from kneec_runtime.models.loading import Loaded, load_members
from kneec_runtime.models.network import Network, pool
from kneec_runtime.models.prediction import Prediction
from kneec_runtime.models.runners import BuiltinRunner, PluginRunner, Ready, Runner, Study
from kneec_runtime.plan import Family, Part, Plan

Result = TypeVar("Result")


class Lane:
    def __init__(self, plan: Plan, paths: Mapping[Part, Path], device: Device) -> None:
        self._plan, self._device = plan, device
        self._store = Store(plan, half=device.half)
        self._runners: dict[Hashable, Runner] = {}
        self._batchings: dict[Hashable, Batching] = {}
        self._checked: dict[Family, tuple[Hashable, Encoder, Tensor]] = {}
        self.hashes: dict[str, dict[str, str]] = {}
        self.loading_seconds = {family.name: 0.0 for family in plan.families}
        self.out_of_memory = 0
        start = time.perf_counter()
        with torch.no_grad():
            for loaded in load_members(plan, plan.families, paths, device, self._batching):
                self._add(loaded)
                self.loading_seconds[loaded.family.name] += (now := time.perf_counter()) - start
                start = now
        device.release()

    @property
    def fp32_batches(self) -> int:
        return sum(runner.fp32_batches for runner in self._runners.values())

    def _batching(self, family: Family) -> Batching:
        fresh = Batching(self._device.batch_size(family.resolution), self._device.fixed_batches)
        batching = self._batchings.setdefault((family.images_key, family.model.kind), fresh)
        batching.padded |= family.compiled  # each new shape would be compiled anew
        return batching

    def _add(self, loaded: Loaded) -> None:
        family, model, target = loaded.family, loaded.model, self._device.target
        name, batching = loaded.member.name, self._batching(family)
        columns = torch.tensor(loaded.columns, device=target)
        runner: Runner
        if isinstance(model, Network):
            ready = Ready(name, family, columns, model.head, self._encoder(loaded, model), model.shape.width)
            runner = BuiltinRunner(batching, Preparation(family.resolution, loaded.normalisation).to(target))
        else:
            ready, runner = Ready(name, family, columns, model), PluginRunner(batching)
        key = (family.images_key, family.model.kind, loaded.normalisation)
        self._runners.setdefault(key, runner).members.append(ready)
        self.hashes[name] = _by_file_name(loaded.hashes)

    def _encoder(self, loaded: Loaded, network: Network) -> Encoder:
        """The rewritten encoder. A family's first is held against its plain form, which also warms it up."""
        family = loaded.family
        if family in self._checked:
            return self._store.encoder(loaded, network)
        image, batching = checks.probe(loaded, self._device), self._batching(family)
        expected = checks.plain_features(network, image)
        encoder = self._store.encoder(loaded, network)
        error = self._in_memory(partial(checks.disagreement, encoder, image, expected, batching), family)
        checks.require_agreement(error, loaded, self._device)
        self._checked[family] = network.architecture, encoder, image
        return encoder

    def _in_memory(self, work: Callable[[], Result], family: Family) -> Result:
        """Does `work`, with ever smaller batches until it fits."""
        batching = self._batching(family)
        while True:
            try:
                return work()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not batching.size or batching.size == 1:
                    raise RunError(f"family {family.name} is out of memory with one image a batch") from error
            # Outside the handler, whose traceback holds the failed batch's tensors.
            batching.size //= 2
            self.out_of_memory += 1
            self._device.release()

    @torch.no_grad()
    def predict(self, volumes: Mapping[str, Volume], members: Collection[str] | None = None) -> Prediction:
        """Runs all members, or those named. Only the volumes that they use are needed."""
        stopwatch = Stopwatch(self._device)
        settings = {group.name: group.input for group in self._plan.groups}
        studies = {name: Study(settings[name], volume, self._device) for name, volume in volumes.items()}
        results: dict[str, tuple[Tensor, int]] = {}
        for runner in self._runners.values():
            if chosen := [member for member in runner.members if members is None or member.name in members]:
                family = chosen[0].family
                outputs = self._in_memory(
                    partial(runner.run, chosen, studies[family.group], stopwatch), family
                )
                for member in chosen:
                    output = outputs[member.name]
                    passes = _probabilities(output.logits)[:, member.columns]
                    results[member.name] = pool(member.family, passes), output.windows
        names = [member.name for member in self._plan.members if member.name in results]
        return Prediction(
            {name: results[name][0].cpu().numpy() for name in names},
            {name: results[name][1] for name in names},
            stopwatch.seconds(),
        )

    @torch.no_grad()
    def compile_speedups(self) -> dict[str, float]:
        """By built-in family: eager time over compiled time, or 0 where compiling fails or disagrees."""
        measured: dict[Hashable, float] = {}
        for family, (architecture, encoder, image) in self._checked.items():
            if architecture not in measured:
                measured[architecture] = checks.compile_speedup(
                    encoder, image, self._batching(family), self._device
                )
        return {family.name: measured[architecture] for family, (architecture, _, _) in self._checked.items()}


def _by_file_name(hashes: Mapping[Part, str]) -> dict[str, str]:
    alike = len({part.file for part in hashes}) < len(hashes)
    return {f"{part.source}/{part.file}" if alike else part.file: sha256 for part, sha256 in hashes.items()}


def _probabilities(logits: Tensor) -> Tensor:
    """The sigmoid would pass an infinite logit off as certainty."""
    return logits.sigmoid().where(logits.isfinite(), torch.nan)
