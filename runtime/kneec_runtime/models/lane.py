"""Everything that one device computes: all members of a plan, on one study at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.arrays import Arrays, is_blank
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, Stopwatch, is_out_of_memory
from kneec_runtime.models.encoders.encoder import Encoder
from kneec_runtime.models.encoders.routing import Router
from kneec_runtime.models.images import Preparation
from kneec_runtime.models.loading import Loaded, load_members
from kneec_runtime.models.network import Network, pool
from kneec_runtime.models.prediction import Prediction
from kneec_runtime.models.routes.compiler import CompiledRouteError, Compiler
from kneec_runtime.models.routes.ladder import Choice
from kneec_runtime.models.runners import NO_ENCODER, BuiltinRunner, Output, PluginRunner, Ready, Runner
from kneec_runtime.models.study import Study
from kneec_runtime.models.user_models import run_step
from kneec_runtime.models.windows import passes_by_count
from kneec_runtime.plan import Family, Part, Plan, Route
from kneec_runtime.plan.receipt import RouteRecord
from kneec_runtime.plan.routes import even_batch_size, padded_images

Result = TypeVar("Result")


class Lane:
    def __init__(
        self,
        plan: Plan,
        paths: Mapping[Part, Path],
        device: Device,
        studies: float = 0,
        index: int = 0,
        scratch: Path | None = None,
    ) -> None:
        """`studies` is how many this lane expects. `scratch` is a folder that all lanes of a run share."""
        self._plan, self._device = plan, device
        self._runners: dict[Hashable, Runner] = {}
        self._batchings: dict[Hashable, Batching] = {}
        self._members: list[Ready] = []
        self._steps: dict[str, nn.Module] = {}
        self._studies_timed: Counter[str] = Counter()
        self._seconds_per_image: dict[str, float] = {}
        self._timed_on: dict[str, Route] = {}
        self.hashes: dict[str, dict[str, str]] = {}
        self.loading_seconds = {family.name: 0.0 for family in plan.steps_and_families}
        self.compiling_seconds = dict(self.loading_seconds)
        self.out_of_memory = 0
        for family in plan.families:
            if family.pinned_route == "compiled" or plan.task.kind == "calibrate":
                self._batching(family).padded = True  # each new shape would be compiled anew
        compiler = Compiler(scratch / f"compiler-{index}" if scratch else None)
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
        self._members.sort(key=lambda member: member.name)
        device.release()

    @property
    def fp32_batches(self) -> int:
        return sum(runner.fp32_batches for runner in self._runners.values())

    @property
    def routes(self) -> dict[str, RouteRecord]:
        """Each member's route as it is now, with the rate that studies have shown."""
        records = {}
        for member in self._members:
            family, seconds = member.family, self._seconds_per_image.get(member.name)
            padded = self._device.fixed_batches and family.model.kind == "builtin"
            images = padded_images(family, self._plan.group_of(family).input, cuda=padded)
            records[member.name] = RouteRecord(
                route=member.choice.route,
                reason=member.choice.reason,
                batch_size=self._batching(family).size or images,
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

    def _add(self, loaded: Loaded, router: Router) -> None:
        family, model, target = loaded.family, loaded.model, self._device.target
        name, batching = loaded.member.name, self._batching(family)
        self.hashes[name] = _by_file_name(loaded.hashes)
        if family.is_step:
            self._steps[family.name] = model
            return
        columns = torch.tensor(loaded.columns, device=target)
        runner: Runner
        if isinstance(model, Network):
            choice = self._recovering(partial(router.choose, loaded, model, batching), family)
            ready = Ready(name, family, columns, model.head, choice, model.shape.width)
            runner = BuiltinRunner(batching, Preparation(family.resolution, loaded.normalisation).to(target))
        else:
            ready = Ready(name, family, columns, model, self._plugin_route(family))
            runner = PluginRunner(batching)
        key = (family.images_key, family.model.kind, loaded.normalisation)
        self._runners.setdefault(key, runner).members.append(ready)
        self._members.append(ready)

    def _plugin_route(self, family: Family) -> Choice[Encoder]:
        if family.pinned_route == "fp32":
            return Choice(NO_ENCODER, "fp32", "fp32 is pinned")
        return Choice(NO_ENCODER, "autocast" if self._device.half else "fp32", "a plug-in runs as it is")

    def _recovering(self, work: Callable[[], Result], family: Family) -> Result:
        """Does `work`, and redoes it with smaller batches or without compiled code if either fails it."""
        batching = self._batching(family)
        while True:
            try:
                return work()
            except CompiledRouteError as error:
                reason = f"compiled code failed during the run: {error}"
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not batching.size or batching.size == 1:
                    raise RunError(f"family {family.name} is out of memory with one image a batch") from error
                batching.size = (batching.size + 1) // 2
                self.out_of_memory += 1
                reason = "memory ran out, and the smaller batches were not compiled"
            # Outside the handlers, whose tracebacks hold the failed batch's tensors.
            for member in self._members:
                if self._batching(member.family) is batching:
                    member.choice.leave_compiler(reason)
            self._device.release()

    @torch.no_grad()
    def predict(self, volumes: Mapping[str, Arrays], members: Collection[str] | None = None) -> Prediction:
        """Runs all members, or those named. Only the decode groups that they use are needed."""
        stopwatch = Stopwatch(self._device)
        settings = {group.name: group.input for group in self._plan.decode_groups}
        studies = {name: Study(settings[name], volume, self._device) for name, volume in volumes.items()}
        routes = {member.name: member.choice.route for member in self._members}
        outputs: dict[str, Output] = {}
        probabilities, by_count = {}, {}
        for runner in self._runners.values():
            if chosen := [member for member in runner.members if members is None or member.name in members]:
                family = chosen[0].family
                self._run_steps(family, studies, stopwatch)
                outputs |= self._recovering(
                    partial(runner.run, chosen, studies[family.group], stopwatch), family
                )
                for member in chosen:
                    passes = _probabilities(outputs[member.name].logits)[:, member.columns]
                    if counts := member.family.window_counts:
                        pooled = [pool(member.family, passes[own]) for own in passes_by_count(member.family)]
                        by_count[member.name] = torch.stack(pooled)
                        probabilities[member.name] = pooled[counts.index(member.family.windows)]
                    else:
                        probabilities[member.name] = pool(member.family, passes)
        seconds = stopwatch.seconds()
        for member in self._members:
            if (output := outputs.get(member.name)) and output.encoded:
                self._note_rate(member, routes[member.name], seconds[member.name] / output.encoded)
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

    def _run_steps(self, family: Family, studies: dict[str, Study], stopwatch: Stopwatch) -> None:
        """Adds the family's input to `studies`, by those of its learned steps that have not run yet."""
        for group in self._plan.group_of(family).chain:
            if group.step and group.name not in studies:
                work = partial(run_step, group, self._steps[group.step.name], studies[group.step.group])
                studies[group.name] = self._recovering(work, group.step)
                stopwatch.charge(group.step.members[0].name)

    def _note_rate(self, member: Ready, route: Route, seconds_per_image: float) -> None:
        """Keeps the fastest study on the member's latest route, which is the least disturbed one.

        A model of arrays would be fastest on the smallest study, so it gets the mean of all but its first.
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
    """The sigmoid would pass an infinite logit off as certainty."""
    return logits.sigmoid().where(logits.isfinite(), torch.nan)
