"""Turns the members of a plan into plain modules with their weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from kneec_runtime.errors import RunError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.checkpoints import names, notes
from kneec_runtime.models.checkpoints.container import State
from kneec_runtime.models.checkpoints.files import Files
from kneec_runtime.models.checkpoints.strict import fitted
from kneec_runtime.models.device import Device
from kneec_runtime.models.images import Normalisation, default_normalisation
from kneec_runtime.models.network import Network, build_plugin
from kneec_runtime.plan import Family, Member, Part, Plan, PluginModel

BACKBONE, HEAD = "backbone.", "head."


@dataclass(frozen=True)
class Loaded:
    family: Family
    member: Member
    model: nn.Module
    normalisation: Normalisation
    columns: list[int]
    """For each finding, the model's output that holds it."""
    hashes: dict[Part, str]
    """The SHA-256 of each part's file."""


@contextmanager
def _blaming(member: Member, part: Part) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        key = f" (key {part.key})" if part.key else ""
        raise RunError(f"member {member.name}: {part.file}{key} {error}") from error


def load_members(
    plan: Plan,
    families: Sequence[Family],
    paths: Mapping[Part, Path],
    device: Device,
    batching: Callable[[Family], Batching] = lambda _: Batching(),
) -> Iterator[Loaded]:
    """One member after another, in fp32 on the device. Those of one file come together."""
    by_file: dict[Path, list[tuple[Family, Member]]] = {}
    for family in families:
        for member in family.members:
            by_file.setdefault(paths[member.checkpoint], []).append((family, member))
    order = [pair for pairs in by_file.values() for pair in pairs]
    with closing(Files([part for family, member in order for part in family.parts(member)], paths)) as files:
        for family, member in order:
            try:
                if isinstance(family.model, PluginModel):
                    model = build_plugin(plan, family, batching(family))
                else:
                    model = Network(plan, family, empty=True)
            except RunError as error:
                raise RunError(f"family {family.name}: {error}") from error
            yield _load(plan, family, member, model, files, device)


def _load(
    plan: Plan, family: Family, member: Member, model: nn.Module, files: Files, device: Device
) -> Loaded:
    hashes, normalisation = {}, default_normalisation(family.model.feed)
    if part := family.encoder_weights:
        with _blaming(member, part):
            if not isinstance(model, Network):
                raise RunError(
                    "cannot be `encoder_weights` of a plug-in model, whose checkpoint holds everything"
                )
            saved, hashes[part] = files.take(part)
            normalisation = load_encoder(model, saved.state)
    with _blaming(member, member.checkpoint):
        saved, hashes[member.checkpoint] = files.take(member.checkpoint)
        notes.check_declaration(saved.notes, family)
        columns = notes.finding_columns(saved.notes, plan.competition.findings)
        state = names.renamed(saved.state, family.rename)
        if isinstance(model, Network):
            normalisation = _pop_normalisation(state, normalisation)
            _load_network(model, state)
        else:
            own = model.state_dict()
            model.load_state_dict(dict(zip(own, fitted(state, names.unwrapped(own)).values(), strict=True)))
        model.eval().requires_grad_(False).to(device.target)
        if isinstance(model, Network):
            notes.check_fingerprint(saved.notes, model, normalisation)
    return Loaded(family, member, model, normalisation, columns, hashes)


def _pop_normalisation(state: State, default: Normalisation) -> Normalisation:
    if not all(name in state and state[name].numel() in (1, 3) for name in ("mean", "std")):
        return default
    saved = torch.stack([state.pop(name).flatten().expand(3) for name in ("mean", "std")])
    # Compared in the file's own precision, so that members with the usual constants share their images.
    if saved.equal(torch.tensor(default).to(saved.dtype)):
        return default
    return Normalisation(*map(tuple, saved.tolist()))


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def _load_network(network: Network, state: State) -> None:
    encoder = names.timm_names(_under(BACKBONE, state), network.backbone)
    state = {key: tensor for key, tensor in state.items() if not key.startswith(BACKBONE)}
    prefix = HEAD if _under(HEAD, state) else ""
    wanted = network.head.state_dict(prefix=prefix)
    if not network.family.encoder_weights:
        wanted = network.backbone.state_dict(prefix=BACKBONE) | wanted
    state = fitted({BACKBONE + key: tensor for key, tensor in encoder.items()} | state, wanted)
    if not network.family.encoder_weights:
        network.backbone.load_state_dict(_under(BACKBONE, state), assign=True)
    network.head.load_state_dict({key: state[prefix + key] for key in network.head.state_dict()})


def load_encoder(network: Network, state: State) -> Normalisation:
    """Loads `encoder_weights`, whose keys may be under `backbone.` and may include timm's classifier."""
    state = names.renamed(state, network.family.rename)
    normalisation = _pop_normalisation(state, default_normalisation(network.family.model.feed))
    state = names.timm_names(
        {key.removeprefix(BACKBONE): value for key, value in state.items()}, network.backbone
    )
    wanted, classifier = network.backbone.state_dict(), network.backbone.pretrained_cfg.get("classifier")
    kept = {
        key: value for key, value in state.items() if key in wanted or key.rpartition(".")[0] != classifier
    }
    network.backbone.load_state_dict(fitted(kept, wanted), assign=True)
    return normalisation
