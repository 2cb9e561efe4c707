"""Lets you train on exactly the inputs that the kernel will see, with `StudyDataset` and `build_network`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.arrays import Arrays, as_arrays
from kneec_runtime.inputs.reader import ReadResult, StudyReader
from kneec_runtime.inputs.tables import StudyRef, list_studies
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.checkpoints.files import read_part
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.host_steps import StepLoader, apply_step, step_loader
from kneec_runtime.models.images import default_normalisation
from kneec_runtime.models.matching import BACKBONE, load_encoder
from kneec_runtime.models.network import Network, build_model
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import ModelInput, model_input
from kneec_runtime.plan import Family, Group, Part, Plan
from kneec_runtime.tables.files import read_labels
from kneec_runtime.training_cache import CacheEntry, cache_folder

__all__ = ["Batch", "StudyDataset", "build_network", "collate", "read_labels", "read_plan"]

Labels = Mapping[str, Sequence[float]]


def read_plan(path: str | Path) -> Plan:
    """Reads the `plan.json` that `kneec build` wrote."""
    return Plan.model_validate_json(Path(path).read_bytes())


def _family(plan: Plan, name: str) -> Family:
    families = {family.name: family for family in plan.steps_and_families}
    if name not in families:
        raise RunError(f"plan {plan.name} has no family {name!r}, only {', '.join(families)}")
    return families[name]


def _own_labels(plan: Plan, family: Family, labels: Sequence[float]) -> Sequence[float]:
    """Selects the family's findings from a full row of labels. A shorter row is returned unchanged."""
    has_all = len(labels) == len(plan.competition.findings)
    return [labels[column] for column in plan.columns_of(family)] if has_all else labels


class StudyDataset(Dataset[tuple[ModelInput, Tensor]]):
    """A torch dataset of labelled training studies. Each item is a model input and a tensor of labels."""

    def __init__(
        self,
        plan: Plan,
        family: str,
        root: str | Path,
        labels: Labels | str | Path | None = None,
        *,
        studies: Iterable[str] | None = None,
        cache: str | Path | None = None,
        step_weights: str | Path | None = None,
    ) -> None:
        """Lists the studies under `root` that `family` will be trained on.

        `labels` defaults to the competition's training table, and `studies` to all that have a label. `cache`
        is a folder for decoded studies. `step_weights` is the folder with the files of the input's learned
        steps.
        """
        competition, root = plan.competition, Path(root).resolve()
        self._family = _family(plan, family)
        self._group = plan.group_of(self._family)
        self.findings = plan.findings_of(self._family)
        """The findings, in the order of both the labels and the model's outputs."""
        if isinstance(labels, Mapping):
            labels = {uid: _own_labels(plan, self._family, row) for uid, row in labels.items()}
        else:
            labels = read_labels(labels or root / competition.train.studies, competition, self.findings)
        known = {study.uid: study for study in list_studies(root, competition, "train")}
        self.studies = list(labels if studies is None else studies)
        if not self.studies:
            raise RunError("no study has a label" if studies is None else "`studies` is empty")
        for uid in self.studies:
            if uid not in known:
                raise RunError(f"study {uid} is not in {root / competition.train.studies}")
            if len(labels.get(uid, ())) != len(self.findings):
                raise RunError(f"study {uid} needs {len(self.findings)} labels, one for each finding")
        self._references = [known[uid] for uid in self.studies]
        self.labels = torch.tensor(np.array([labels[uid] for uid in self.studies]), dtype=torch.float32)
        self._plan, self._step_paths = plan, _step_paths(self._group, step_weights)
        step_files = list(self._step_paths.values())
        self._cache = (
            None if cache is None else cache_folder(Path(cache), root, self._group.input, step_files)
        )

    @cached_property
    def _load_step(self) -> StepLoader:
        return step_loader(self._plan, self._step_paths)

    def __getstate__(self) -> dict[str, Any]:
        """Omits the loaded learned steps when pickling, since a plug-in's classes cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_load_step"}

    def __len__(self) -> int:
        return len(self.studies)

    def __getitem__(self, index: int) -> tuple[ModelInput, Tensor]:
        arrays = self.arrays(index) if self._family.takes_arrays else self.volume(index)
        return self.tensors(arrays), self.labels[index]

    def tensors(self, arrays: Arrays) -> ModelInput:
        """Converts a study's arrays to the model's input, as the kernel does, but without a batch axis."""
        own = as_arrays(arrays) if self._family.takes_arrays else arrays  # They may have been augmented.
        given = model_input(self._family, StudyTensors(self._group.input, own, cpu_device()))
        return Batch(*(tensor[0] for tensor in given)) if isinstance(given, Batch) else given

    def volume(self, index: int) -> Volume:
        """A study's uint8 volume, for an input that declares `slices`. Override this to augment it."""
        return Volume.of(self.arrays(index))

    def arrays(self, index: int) -> Arrays:
        """Returns a study's arrays, after any learned steps. Override this to augment them."""
        study = self._references[index]
        entry = self._cache and CacheEntry(self._cache, study)
        if entry and (cached := entry.load()):
            return cached
        read, *made = self._group.chain
        reading = self._read(study, read)
        arrays = reading.volumes[read.name]
        for group in made:
            arrays = apply_step(group, arrays, self._load_step)
        if entry and not reading.damaged and not reading.degraded:  # A read error may be temporary.
            entry.save(arrays)
        return arrays

    def _read(self, study: StudyRef, group: Group) -> ReadResult:
        # Each study gets a new reader, because a dataset that holds threads cannot be sent to a DataLoader
        # worker.
        with StudyReader([group]) as reader:
            reading = reader.read(study)
        if reading.failed:
            raise RunError(f"study {study.uid} has {reading.failed}; leave it out of `studies`")
        if reading.degraded:
            warnings.warn(f"study {study.uid} is degraded: {reading.degraded}", stacklevel=2)
        return reading


def _step_paths(group: Group, folder: str | Path | None) -> dict[Part, Path]:
    steps = [link.step for link in group.chain if link.step]
    paths = {part: Path(folder or "", part.file) for step in steps for part in step.parts(step.members[0])}
    if absent := [part.file for part, path in paths.items() if folder is None or not path.is_file()]:
        raise RunError(
            f"input {group.name} is made by a learned step: pass the folder that holds "
            f"{', '.join(absent)} as step_weights"
        )
    return paths


def collate(items: Sequence[tuple[ModelInput, Tensor]]) -> tuple[Batch | list[ModelInput], Tensor]:
    """A `collate_fn` for a DataLoader.

    It stacks `Batch` inputs, and keeps dictionaries of arrays as a list.
    """
    studies, labels = [study for study, _ in items], torch.stack([own for _, own in items])
    return default_collate(studies) if isinstance(studies[0], Batch) else studies, labels


class _HeadOnFrozenEncoder(Network):
    """A network whose encoder stays frozen and out of `state_dict()`, for a family with `encoder_weights`."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode).backbone.eval()
        return self

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        state = super().state_dict(*arguments, **options)
        for key in [key for key in state if key.startswith(options.get("prefix", "") + BACKBONE)]:
            del state[key]
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        return super().load_state_dict(
            {**self.backbone.state_dict(prefix=BACKBONE), **state_dict}, strict, assign
        )


def build_network(
    plan: Plan,
    family: str,
    *,
    pretrained: bool = False,
    encoder_weights: str | Path | None = None,
    saved: Mapping[str, Any] | None = None,
    extra_files: Mapping[str, str | Path] | None = None,
) -> nn.Module:
    """Builds a family's model for training on a `StudyDataset`. Save its `state_dict()` as a checkpoint.

    `pretrained` downloads timm's weights for the encoder. A family that declares `encoder_weights` needs that
    file instead, and its encoder stays frozen. A plug-in model gets `saved` and `extra_files` in its context.
    """
    declared = _family(plan, family)
    if declared.encoder_weights is None:
        if encoder_weights is not None:
            raise RunError(f"family {family} declares no encoder_weights")
        paths = {name: Path(path) for name, path in (extra_files or {}).items()}
        return build_model(plan, declared, pretrained=pretrained, saved=saved, extra_files=paths)
    if encoder_weights is None:
        raise RunError(
            f"family {family} needs the path of {declared.encoder_weights.file} as encoder_weights"
        )
    network = _HeadOnFrozenEncoder(plan, declared, empty=True)
    try:
        normalisation = load_encoder(network, read_part(declared.encoder_weights, Path(encoder_weights)))
        if normalisation not in (None, default_normalisation(declared.model.feed)):
            raise RunError("has a mean and std of its own, which StudyDataset does not apply")
    except RunError as error:
        raise RunError(f"{encoder_weights} {error}") from error
    network.backbone.requires_grad_(False)
    return network.train()
