"""Checks that a family's checkpoints load into its model, and counts the model's compute and memory."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.local.counters import PeakCounter, TrafficCounter, count_resident_values, flop_counter
from kneec_runtime.local.encoder_listing import EncoderListing
from kneec_runtime.local.measuring import measure
from kneec_runtime.local.random_weights import seeded_batch
from kneec_runtime.local.samples import SampleStudies
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.encoders import checks
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.encoders.stages import digests
from kneec_runtime.models.host_steps import step_loader
from kneec_runtime.models.images import default_normalisation
from kneec_runtime.models.loading import LoadedMember, load_members
from kneec_runtime.models.network import Network
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import ModelInput, call_module, run_step, untouched_logits
from kneec_runtime.plan import Compute, Family, Part, Plan, batch_size
from kneec_runtime.plan.jobs import Inspection
from kneec_runtime.plan.routes import even_batch_size
from kneec_runtime.plugins import error_with_traceback


@torch.no_grad()
def inspect_family(
    plan: Plan, family: Family, paths: Mapping[Part, Path], samples: SampleStudies | None = None
) -> Inspection:
    """Loads each member, and records the family's compute and what each checkpoint held.

    A model that takes arrays is measured on `samples`, by default a phantom.
    """
    measurements: dict[str, Any] = {}
    seen_images: dict[str, Tensor] = {}
    samples = samples or SampleStudies(plan.competition, step_loader(plan, paths))
    compute, stages, weights, taken = None, {}, {}, {}
    # A plug-in is counted with a GPU's batch size, because only running it shows whether it uses batches.
    settings = plan.group_of(family).input
    at_once = (
        even_batch_size(family, settings, cuda=True)
        if family.takes_arrays
        else batch_size(family.resolution, cuda=True)
    )
    for loaded in load_members(plan, [family], paths, cpu_device(), lambda _: Batching(at_once)):
        _check_finite(loaded)
        weights[loaded.member.name] = next(
            digests([loaded.model], f"{loaded.normalisation} {loaded.columns}")
        )
        taken[loaded.member.name] = tuple(_describe_loaded(loaded))
        if isinstance(model := loaded.model, Network):
            stages[loaded.member.name] = tuple(model.stage_digests(loaded.normalisation))
            compute = compute or _inspect_encoder(loaded, model)
        else:
            listing = EncoderListing(loaded, partial(_sample_input, plan, family, samples))
            # The rest of a plug-in is never shared, so no two members may have the same last digest.
            whole = digests([model], loaded.member.name)
            stages[loaded.member.name] = (*listing.stage_digests(seen_images), *whole)
            if family.takes_arrays:
                measurements = measurements or _measure_arrays(plan, loaded, samples, listing)
            else:
                compute = compute or _count_plugin(plan, loaded, at_once, listing)
    stages = {member.name: stages[member.name] for member in family.members}
    return Inspection(compute=compute, stages=stages, weights=weights, taken=taken, **measurements)


def _sample_input(plan: Plan, family: Family, samples: SampleStudies) -> ModelInput:
    return samples.of(plan.group_of(family))[0].tensors if family.takes_arrays else seeded_batch(plan, family)


def _describe_loaded(loaded: LoadedMember) -> Iterator[str]:
    """Describes the non-default weights and settings that were read from a member's checkpoint."""
    if loaded.key:
        yield f"the weights under `{loaded.key}`"
    if loaded.columns != sorted(loaded.columns):
        yield "the saved order of findings"
    if loaded.normalisation != default_normalisation(loaded.family.model.feed):
        mean, std = ([round(value, 4) for value in values] for values in loaded.normalisation)
        yield f"the saved mean {mean} and std {std}"


def _check_finite(loaded: LoadedMember) -> None:
    """Raises RunError if a model has NaN in its parameters or buffers.

    Gradient scaling keeps NaN out of the weights during training, but not out of a norm's statistics.
    """
    for name, tensor in (*loaded.model.named_parameters(), *loaded.model.named_buffers()):
        if tensor.isnan().any():
            raise RunError(f"member {loaded.member.name}: {loaded.member.checkpoint.file} has NaN in {name}")


def _inspect_encoder(loaded: LoadedMember, network: Network) -> Compute:
    image = checks.probe(loaded, cpu_device())
    checks.plain_features(network, image)  # explains a resolution that the encoder cannot take
    return count_stages(network.stages(), image)


def count_stages(stages: Sequence[nn.Module], image: Tensor) -> Compute:
    """Counts the arithmetic and memory that each encoder stage needs for one image.

    Arithmetic and traffic are counted before any rewrite, because published speeds are for unmodified models.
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
        stage_parameters=tuple(count_resident_values(stage.module) for stage in encoder.stages),
        activation_values=peak.values,
        stage_traffic=tuple(traffic),
    )


def _measure_arrays(
    plan: Plan, loaded: LoadedMember, samples: SampleStudies, listing: EncoderListing
) -> dict[str, Any]:
    """Measures a model that takes arrays on sample studies, and returns the fields for its `Inspection`."""
    family, model = loaded.family, loaded.model

    def run(study: StudyTensors) -> None:
        if made := next((g for g in plan.all_groups if g.step and g.step.name == family.name), None):
            run_step(made, model, study)
        elif family.is_step:  # It repeats another step, whose result is checked.
            call_module(f"the learned step {family.name}", model, study.tensors, half=False)
        elif not untouched_logits(loaded, study.tensors).isfinite().all():
            raise PluginError(f"member {loaded.member.name}: its plug-in model returned NaN or infinity")

    group = plan.group_of(family)
    try:
        studies = samples.of(group)
        with listing.in_batches():
            measured = measure(model, run, studies)
        measured = measured.model_copy(update={"encoders": listing.work(measured.gmac, measured.images)})
        return {"measured": measured, "input_size": samples.size(group)}
    except PluginError as error:
        # Correct code may fail on a synthetic study, and a declared time can replace the measurement.
        if samples.is_phantom and family.seconds_per_study:
            return {"unmeasured": error_with_traceback(error)}
        raise


def _count_plugin(plan: Plan, loaded: LoadedMember, at_once: int, listing: EncoderListing) -> Compute:
    batch = seeded_batch(plan, loaded.family)
    with listing.in_batches(), PeakCounter() as peak, TrafficCounter(batch) as moved, flop_counter() as flops:
        untouched_logits(loaded, batch)
    images = batch.images.shape[1]
    return Compute(
        stage_gmac=(round(flops.get_total_flops() / 2e9 / images, 6),),
        stage_parameters=(count_resident_values(loaded.model),),
        activation_values=peak.values // min(images, at_once),
        stage_traffic=(moved.values // images,),
        encoders=listing.work(flops.get_total_flops() / 2e9),
    )
