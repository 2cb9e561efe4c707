"""Runs all the members of a plan on one device, one study at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from kneec_runtime.inputs.arrays import Arrays, is_blank
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, Stopwatch
from kneec_runtime.models.encoders.routing import Router, pads_batches
from kneec_runtime.models.loading import LoadedMember, load_members
from kneec_runtime.models.members import BuiltinMember, LaneMember, MemberOutput, ModuleMember
from kneec_runtime.models.network import Network, pool
from kneec_runtime.models.prediction import Prediction
from kneec_runtime.models.recovery import ErrorRecovery
from kneec_runtime.models.routes.compiler import TorchCompiler
from kneec_runtime.models.runner import StudyRunner
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import as_study
from kneec_runtime.models.windows import passes_by_count
from kneec_runtime.plan import Family, Part, Plan, Route
from kneec_runtime.plan.receipt import RouteRecord
from kneec_runtime.plan.routes import even_batch_size, padded_images


class Lane:
    """Holds every member and learned step of a plan on one device, and predicts studies with them."""

    def __init__(
        self,
        plan: Plan,
        paths: Mapping[Part, Path],
        device: Device,
        studies: float = 0,
        index: int = 0,
        scratch: Path | None = None,
    ) -> None:
        """Loads the members and chooses their routes.

        `studies` is the number that this lane expects to predict. `scratch` is a folder that all lanes share.
        """
        self._plan, self._device = plan, device
        self._batchings: dict[Hashable, Batching] = {}
        self._members: dict[str, LaneMember] = {}
        """The members and the learned steps, by name."""
        self._studies_timed: Counter[str] = Counter()
        self._seconds_per_image: dict[str, float] = {}
        self._timed_on: dict[str, Route] = {}
        self.hashes: dict[str, dict[str, str]] = {}
        self.loading_seconds = {family.name: 0.0 for family in plan.steps_and_families}
        self.compiling_seconds = dict(self.loading_seconds)
        self._recovery = ErrorRecovery(device, self._members.values())
        self.fp32_batches = 0
        for family in plan.steps_and_families:
            self._batching(family).padded |= pads_batches(plan, family, device)
        compiler = TorchCompiler(scratch / f"compiler-{index}" if scratch else None)
        router = Router(plan, device, compiler, studies, scratch)
        start = time.perf_counter()
        with torch.no_grad():
            # Two lanes start from opposite ends, so that each finds half of the files read by the other.
            backwards = index % 2 == 1
            for loaded in load_members(
                plan, plan.steps_and_families, paths, device, self._batching, backwards=backwards
            ):
                self._add(loaded, router)
                compiling = compiler.seconds - sum(self.compiling_seconds.values())
                self.compiling_seconds[loaded.family.name] += compiling
                self.loading_seconds[loaded.family.name] += (now := time.perf_counter()) - start - compiling
                start = now
        device.release()

    @property
    def out_of_memory(self) -> int:
        return self._recovery.halvings

    @property
    def routes(self) -> dict[str, RouteRecord]:
        """Each member's current route, with its speed as measured on the studies so far."""
        records = {}
        for name, member in sorted(self._members.items()):
            family, seconds = member.family, self._seconds_per_image.get(name)
            padded = self._device.fixed_batches and family.model.kind == "builtin"
            images = padded_images(family, self._plan.group_of(family).input, cuda=padded)
            route, reason = member.route
            batching = member.encoders[0].batching if member.encoders else member.batching
            records[name] = RouteRecord(
                route=route,
                reason=reason,
                batch_size=batching.size or images,
                seconds_per_image=seconds,
                seconds_per_study=seconds and seconds * images,
            )
        return records

    def _batching(self, family: Family) -> Batching:
        if (key := (family.images_key, family.model.kind)) not in self._batchings:
            fixed = self._device.fixed_batches
            size = even_batch_size(family, self._plan.group_of(family).input, cuda=fixed)
            self._batchings[key] = Batching(size, fixed)
        return self._batchings[key]

    def _add(self, loaded: LoadedMember, router: Router) -> None:
        name, batching = loaded.member.name, self._batching(loaded.family)
        self.hashes[name] = _by_file_name(loaded.hashes)
        kind = BuiltinMember if isinstance(loaded.model, Network) else ModuleMember
        build: Callable[[], LaneMember] = partial(kind, loaded, batching, self._device, router)
        self._members[name] = self._recovery.run(build, loaded.family, batching)

    @torch.no_grad()
    def predict(self, volumes: Mapping[str, Arrays], members: Collection[str] | None = None) -> Prediction:
        """Predicts one study with the named members, or with all.

        `volumes` needs only the groups that they use.
        """
        stopwatch = Stopwatch(self._device)
        settings = {group.name: group.input for group in self._plan.decode_groups}
        studies = {
            name: StudyTensors(settings[name], volume, self._device) for name, volume in volumes.items()
        }
        chosen = [
            m
            for m in self._members.values()
            if not m.family.is_step and (members is None or m.name in members)
        ]
        steps = [member for member in self._members.values() if member.family.is_step]
        runner = StudyRunner([*steps, *chosen], self._device, stopwatch)
        outputs: dict[str, MemberOutput] = {}
        probabilities, by_count = {}, {}
        for key in dict.fromkeys(member.input_key for member in chosen):
            alike = [member for member in chosen if member.input_key == key]
            family = alike[0].family
            outputs |= self._run_steps(family, studies, runner)
            outputs |= self._run(alike, studies[family.group], runner)
            for member in alike:
                passes = _probabilities(outputs[member.name].value)[:, member.columns]
                if counts := member.family.window_counts:
                    pooled = [pool(member.family, passes[own]) for own in passes_by_count(member.family)]
                    by_count[member.name] = torch.stack(pooled)
                    probabilities[member.name] = pooled[counts.index(member.family.windows)]
                else:
                    probabilities[member.name] = pool(member.family, passes)
        self.fp32_batches += runner.fp32_batches
        seconds = stopwatch.seconds()
        for name, output in outputs.items():
            if output.encoded:
                self._record_rate(self._members[name], runner.routes[name], seconds[name] / output.encoded)
        names = [member.name for member in self._plan.members if member.name in outputs]
        models = self._plan.steps_and_families
        ran = {f.name: [m.name for m in f.members if m.name in seconds] for f in models}
        made = [group for group in self._plan.all_groups if group.step and group.name in studies]
        return Prediction(
            {name: probabilities[name].cpu().numpy() for name in names},
            {name: outputs[name].windows for name in names},
            {family: sum(seconds[name] for name in own) for family, own in ran.items() if own},
            tuple(member for step in self._plan.steps for member in ran[step.name]),
            tuple(group.name for group in made if is_blank(studies[group.name].arrays)),
            {name: values.cpu().numpy() for name, values in by_count.items()},
        )

    def _run(
        self, members: Sequence[LaneMember], study: StudyTensors, runner: StudyRunner
    ) -> dict[str, MemberOutput]:
        first = members[0]
        return self._recovery.run(partial(runner.run, members, study), first.family, first.batching, members)

    def _run_steps(
        self, family: Family, studies: dict[str, StudyTensors], runner: StudyRunner
    ) -> dict[str, MemberOutput]:
        """Runs the learned steps that a family's input still needs, and adds their results to `studies`."""
        outputs: dict[str, MemberOutput] = {}
        for group in self._plan.group_of(family).chain:
            if group.step and group.name not in studies:
                step = self._members[group.step.members[0].name]
                outputs |= self._run([step], studies[group.step.group], runner)
                studies[group.name] = as_study(group, outputs[step.name].value, self._device)
        return outputs

    def _record_rate(self, member: LaneMember, route: Route, seconds_per_image: float) -> None:
        """Records a member's time per image on its current route: the fastest so far, as the least disturbed.

        A model that takes arrays is fastest on small studies, so it gets the mean of all but its first
        instead.
        """
        name = member.name
        if self._timed_on.get(name) != route:
            self._timed_on[name], self._seconds_per_image[name] = route, seconds_per_image
            self._studies_timed[name] = 0
        elif member.family.takes_arrays:
            self._studies_timed[name] += 1
            change = seconds_per_image - self._seconds_per_image[name]
            self._seconds_per_image[name] += change / self._studies_timed[name]
        else:
            self._seconds_per_image[name] = min(self._seconds_per_image[name], seconds_per_image)


def _by_file_name(hashes: Mapping[Part, str]) -> dict[str, str]:
    alike = len({part.file for part in hashes}) < len(hashes)
    return {f"{part.source}/{part.file}" if alike else part.file: sha256 for part, sha256 in hashes.items()}


def _probabilities(logits: Tensor) -> Tensor:
    """Applies the sigmoid, but turns an infinite logit into NaN so that it is not mistaken for certainty."""
    return logits.sigmoid().where(logits.isfinite(), torch.nan)
