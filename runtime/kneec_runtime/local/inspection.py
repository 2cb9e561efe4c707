"""Proves that a family's checkpoints load into its model, and counts what the model costs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from kneec_runtime.errors import RunError
from kneec_runtime.local.counters import PeakCounter, TrafficCounter, flop_counter
from kneec_runtime.local.random_weights import seeded_batch
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import host
from kneec_runtime.models.encoders import checks
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.encoders.stages import digests
from kneec_runtime.models.images import default_normalisation
from kneec_runtime.models.loading import Loaded, load_members
from kneec_runtime.models.network import Network
from kneec_runtime.models.runners import Ready, call_plugin
from kneec_runtime.plan import Compute, Family, Part, Plan, batch_size
from kneec_runtime.plan.jobs import Inspection


@torch.no_grad()
def inspect_family(plan: Plan, family: Family, paths: Mapping[Part, Path]) -> Inspection:
    """Loads each member, and records the family's compute and what each checkpoint held."""
    compute, stages, weights, taken = None, {}, {}, {}
    # A plug-in is counted in a GPU's batches, since only running it shows whether it makes use of them.
    at_once = batch_size(family.resolution, cuda=True)
    for loaded in load_members(plan, [family], paths, host(), lambda _: Batching(at_once)):
        _check_finite(loaded)
        weights[loaded.member.name] = next(
            digests([loaded.model], f"{loaded.normalisation} {loaded.columns}")
        )
        taken[loaded.member.name] = tuple(_taken(loaded))
        if isinstance(model := loaded.model, Network):
            stages[loaded.member.name] = tuple(model.stage_digests(loaded.normalisation))
            compute = compute or _inspect_encoder(loaded, model)
        else:
            # A lane never shares a plug-in's work, so no two members may have the same digest.
            stages[loaded.member.name] = tuple(digests([model], loaded.member.name))
            compute = compute or _count_plugin(plan, loaded, at_once)
    if compute is None:
        raise RunError(f"family {family.name} has no members")
    stages = {member.name: stages[member.name] for member in family.members}
    return Inspection(compute=compute, stages=stages, weights=weights, taken=taken)


def _taken(loaded: Loaded) -> Iterator[str]:
    if loaded.key:
        yield f"the weights under `{loaded.key}`"
    if loaded.columns != sorted(loaded.columns):
        yield "the saved order of findings"
    if loaded.normalisation != default_normalisation(loaded.family.model.feed):
        mean, std = ([round(value, 4) for value in values] for values in loaded.normalisation)
        yield f"the saved mean {mean} and std {std}"


def _check_finite(loaded: Loaded) -> None:
    """Buffers too: a gradient scaler keeps NaN out of the weights, but not out of a norm's statistics."""
    for name, tensor in (*loaded.model.named_parameters(), *loaded.model.named_buffers()):
        if tensor.isnan().any():
            raise RunError(f"member {loaded.member.name}: {loaded.member.checkpoint.file} has NaN in {name}")


def _inspect_encoder(loaded: Loaded, network: Network) -> Compute:
    image = checks.probe(loaded, host())
    checks.plain_features(network, image)  # explains a resolution that the encoder cannot take
    return count_stages(network.stages(), image)


def count_stages(stages: Sequence[nn.Module], image: Tensor) -> Compute:
    """Counts what one image costs.

    Arithmetic and traffic are those of the plain stages, since published rates are for plain models.
    """
    values, gmac, traffic = image, [], []
    for plain in stages:
        with TrafficCounter([values]) as moved, flop_counter() as flops:
            values = plain(values)
        gmac.append(round(flops.get_total_flops() / 2e9, 6))
        traffic.append(moved.values)
    encoder = Encoder(tuple(Stage(plain, half=False) for plain in stages))
    with PeakCounter() as peak:
        encoder(image)
    return Compute(
        stage_gmac=tuple(gmac),
        stage_parameters=tuple(_held_values(stage.module) for stage in encoder.stages),
        activation_values=peak.values,
        stage_traffic=tuple(traffic),
    )


def _count_plugin(plan: Plan, loaded: Loaded, at_once: int) -> Compute:
    batch = seeded_batch(plan, loaded.family)
    member = Ready(loaded.member.name, loaded.family, torch.tensor(loaded.columns), loaded.model)
    with PeakCounter() as peak, TrafficCounter(batch) as moved, flop_counter() as flops:
        call_plugin(member, batch, half=False)
    images = batch.images.shape[1]
    return Compute(
        stage_gmac=(round(flops.get_total_flops() / 2e9 / images, 6),),
        stage_parameters=(_held_values(loaded.model),),
        activation_values=peak.values // min(images, at_once),
        stage_traffic=(moved.values // images,),
    )


def _held_values(module: nn.Module) -> int:
    """What a lane keeps on its device: the weights, and tables such as a position bias computed once."""
    return sum(tensor.numel() for tensor in (*module.parameters(), *module.buffers()))
