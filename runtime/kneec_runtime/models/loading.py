"""Builds each member's module and loads its checkpoint into it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch import nn

from kneec_runtime.errors import RunError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.checkpoints.container import select
from kneec_runtime.models.checkpoints.files import CheckpointFiles
from kneec_runtime.models.checkpoints.fingerprint import check_fingerprint
from kneec_runtime.models.checkpoints.selection import choose_weights
from kneec_runtime.models.checkpoints.settings import SavedSettings
from kneec_runtime.models.checkpoints.strict import WeightsMismatchError
from kneec_runtime.models.checkpoints.unpickling import AttrDict
from kneec_runtime.models.device import Device
from kneec_runtime.models.images import Normalisation, default_normalisation
from kneec_runtime.models.matching import (
    buffered_normalisation,
    load_encoder,
    load_network,
    match_network,
    match_plugin,
    plugin_state,
)
from kneec_runtime.models.network import Network, build_plugin
from kneec_runtime.plan import Family, Member, Part, Plan, PluginModel
from kneec_runtime.plan.competition import findings_help


@dataclass(frozen=True)
class LoadedMember:
    """A member's unmodified fp32 model with its weights, and the settings that came from its checkpoint."""

    family: Family
    member: Member
    model: nn.Module
    normalisation: Normalisation
    columns: list[int]
    """The index of the model output for each of the family's findings."""
    hashes: dict[Part, str]
    """The SHA-256 of each part's file."""
    key: str = ""
    """The dotted path of the weights that were taken from the checkpoint."""


@contextmanager
def _naming(subject: str) -> Iterator[None]:
    """Prefixes the message of any RunError with `subject`."""
    try:
        yield
    except RunError as error:
        raise RunError(f"{subject} {error}") from error


@contextmanager
def _suggesting_findings(plan: Plan, family: Family, settings: SavedSettings) -> Iterator[None]:
    """Adds advice about the catalog's `findings` key if a checkpoint has an unexpected number of outputs."""
    try:
        yield
    except WeightsMismatchError as error:
        findings, declared = plan.competition.findings, len(plan.findings_of(family))
        counts = {saved for saved, wanted in error.sizes if wanted == declared and saved <= len(findings)}
        if len(counts) != 1 or family.is_step:
            raise
        listed = settings.listed_findings(findings, count := counts.pop())
        help = findings_help(count, next(iter(listed.values()), ()))
        raise RunError(f"{error}\n  help: {help}") from error


def _label(member: Member, part: Part) -> str:
    return f"member {member.name}: {part.file}" + (f" (key {part.key})" if part.key else "")


def load_members(
    plan: Plan,
    families: Sequence[Family],
    paths: Mapping[Part, Path],
    device: Device,
    batching: Callable[[Family], Batching] = lambda _: Batching(),
    *,
    backwards: bool = False,
) -> Iterator[LoadedMember]:
    """Loads and yields each member of the families, in fp32 on the device.

    Members that share a checkpoint file are loaded one after another, so that the file can be freed early.
    """
    by_file: dict[Path, list[tuple[Family, Member]]] = {}
    for family in families:
        for member in family.members:
            by_file.setdefault(paths[member.checkpoint], []).append((family, member))
    order = [pair for pairs in by_file.values() for pair in pairs]
    if backwards:
        order.reverse()
    uses = [part for family, member in order for part in family.parts(member)]
    extra = {part for _, member in order for _, part in member.extra_files}
    with closing(CheckpointFiles(uses, paths, extra)) as files:
        for family, member in order:
            yield _load(plan, family, member, paths, files, device, partial(batching, family))


def _load(
    plan: Plan,
    family: Family,
    member: Member,
    paths: Mapping[Part, Path],
    files: CheckpointFiles,
    device: Device,
    batching: Callable[[], Batching],
) -> LoadedMember:
    contents, hashes, label = {}, {}, _label(member, member.checkpoint)
    for part in family.parts(member):
        with _naming(_label(member, part)):
            contents[part], hashes[part] = files.take(part)
    with _naming(label):
        checkpoint = select(contents[member.checkpoint], member.checkpoint.key)
        settings = SavedSettings(checkpoint, family.ignore)
        if not family.takes_arrays:  # A model of arrays declares no image size to compare with.
            settings.check(family, plan.group_of(family).input)
        columns = (
            [] if family.is_step else settings.finding_columns(plan.competition.findings, family.findings)
        )
    with _naming(f"family {family.name}:"):
        if isinstance(family.model, PluginModel):
            extra_files = {name: paths[part] for name, part in member.extra_files}
            saved = AttrDict(checkpoint.saved)
            model = build_plugin(plan, family, batching(), saved=saved, extra_files=extra_files)
        else:
            model = Network(plan, family, empty=True)
    buffered = None
    if frozen := family.encoder_weights:
        with _naming(_label(member, frozen)):
            if not isinstance(model, Network):
                raise RunError("cannot be the `encoder_weights` of a plug-in model; use `extra_files`")
            buffered = load_encoder(model, select(contents[frozen], frozen.key))
    with _naming(label), _suggesting_findings(plan, family, settings):
        entry = _catalog_entry(family, member)
        if isinstance(model, Network):
            key, state = choose_weights(checkpoint, partial(match_network, model), family.ignore, entry)
            buffered = buffered_normalisation(state, family) or buffered
            load_network(model, state)
        else:
            match = partial(match_plugin, family, *plugin_state(model, member, contents))
            key, state = choose_weights(checkpoint, match, family.ignore, entry)
            model.load_state_dict(dict(zip(model.state_dict(), state.values(), strict=True)))
        # A plug-in's images always have the default normalisation, as they have in training.
        is_fixed = buffered is not None or not isinstance(model, Network)
        in_use = buffered or default_normalisation(family.model.feed)
        normalisation = in_use if family.takes_arrays else settings.normalisation(in_use, is_fixed=is_fixed)
        model.eval().requires_grad_(False).to(device.target)
        if isinstance(model, Network):
            check_fingerprint(checkpoint.saved, model, normalisation)
    return LoadedMember(family, member, model, normalisation, columns, hashes, key)


def _catalog_entry(family: Family, member: Member) -> str:
    """Returns an example `checkpoints` line that sets a member's key, using `{fold}` where possible."""
    file = member.checkpoint.file
    for found in re.finditer(str(member.fold), file) if len(family.members) > 1 else ():
        pattern = f"{file[: found.start()]}{{fold}}{file[found.end() :]}"
        if all(pattern.replace("{fold}", str(m.fold)) == m.checkpoint.file for m in family.members):
            file = pattern
            break
    return f"checkpoints: [{{file: {json.dumps(file)}, key: KEY}}]"
