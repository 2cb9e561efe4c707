"""Matches a checkpoint's tensors to the parameters of a built-in network or of a plug-in model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from kneec_runtime.models.checkpoints import names
from kneec_runtime.models.checkpoints.container import Checkpoint, State, states_in
from kneec_runtime.models.checkpoints.selection import choose_weights, equals_any
from kneec_runtime.models.images import Normalisation, default_normalisation
from kneec_runtime.models.network import Network
from kneec_runtime.plan import Family, Member, Part

BACKBONE, HEAD = "backbone.", "head."


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def _statistics(state: State) -> State:
    """The `mean` and `std` buffers of a saved model that normalised its own images, if it has both."""
    found: State = {
        name: state[name] for name in ("mean", "std") if name in state and state[name].numel() in (1, 3)
    }
    return found if len(found) == 2 else {}


def buffered_normalisation(state: State, family: Family) -> Normalisation | None:
    """Returns the normalisation that a saved model kept in its `mean` and `std` buffers, if it has them."""
    if not (statistics := _statistics(state)):
        return None
    saved = torch.stack([tensor.flatten().expand(3) for tensor in statistics.values()])
    # Compared in the file's own precision, so that members with the usual constants share their images.
    if saved.equal(torch.tensor(default := default_normalisation(family.model.feed)).to(saved.dtype)):
        return default
    return Normalisation(*map(tuple, saved.tolist()))


def match_network(network: Network, saved: State) -> tuple[State, State]:
    """Renames saved tensors for a built-in network, and returns them with the tensors that it expects."""
    saved = names.renamed(saved, network.family.rename)
    encoder = names.timm_names(_under(BACKBONE, saved), network.backbone)
    rest = {key: tensor for key, tensor in saved.items() if not key.startswith(BACKBONE)}
    wanted = network.head.state_dict(prefix=HEAD if _under(HEAD, rest) else "", keep_vars=True)
    if not network.family.encoder_weights:
        wanted = network.backbone.state_dict(prefix=BACKBONE, keep_vars=True) | wanted
    return {BACKBONE + key: tensor for key, tensor in encoder.items()} | rest, wanted | _statistics(rest)


def load_network(network: Network, state: State) -> None:
    """Loads a matched state dictionary into a network's head and, unless it is frozen, its encoder."""
    if not network.family.encoder_weights:
        network.backbone.load_state_dict(_under(BACKBONE, state), assign=True)
    head = _under(HEAD, state) or state
    network.head.load_state_dict({key: head[key] for key in network.head.state_dict()})


def plugin_state(model: nn.Module, member: Member, contents: Mapping[Part, object]) -> tuple[State, State]:
    """Returns a plug-in model's state, and the part of it that was already loaded from its extra files."""
    wanted = names.unwrapped(model.state_dict(keep_vars=True))
    extra: list[Tensor] = [
        tensor
        for _, part in member.extra_files
        for state in states_in(contents[part]).values()
        for tensor in state.values()
    ]
    return wanted, {key: tensor for key, tensor in wanted.items() if equals_any(tensor, extra)}


def match_plugin(family: Family, wanted: State, supplied: State, saved: State) -> tuple[State, State]:
    """Renames saved tensors for a plug-in model, and returns them with the tensors that it expects.

    A module that only wraps a network also accepts weights that were saved from that network alone.
    """
    saved = names.renamed(saved, family.rename)
    wrapper = max(
        names.shared_prefixes(wanted), key=lambda prefix: sum(prefix + key in wanted for key in saved)
    )
    return _under(wrapper, supplied) | saved, _under(wrapper, wanted)


def load_encoder(network: Network, checkpoint: Checkpoint) -> Normalisation | None:
    """Loads a family's `encoder_weights`, and returns the normalisation stored in their buffers, if any."""
    family, backbone = network.family, network.backbone

    def match(saved: State) -> tuple[State, State]:
        """Renames saved keys for the encoder, dropping any `backbone.` prefix and timm's classifier."""
        saved = {key.removeprefix(BACKBONE): t for key, t in names.renamed(saved, family.rename).items()}
        saved, wanted = names.timm_names(saved, backbone), backbone.state_dict(keep_vars=True)
        classifier = backbone.pretrained_cfg.get("classifier")
        kept = {key: t for key, t in saved.items() if key in wanted or key.rpartition(".")[0] != classifier}
        return kept, wanted | _statistics(saved)

    _, state = choose_weights(checkpoint, match, family.ignore, "encoder_weights: {..., key: KEY}")
    backbone.load_state_dict({key: state[key] for key in backbone.state_dict()}, assign=True)
    return buffered_normalisation(state, family)
