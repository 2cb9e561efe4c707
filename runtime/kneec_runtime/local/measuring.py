"""Measures the compute and memory of a model that takes arrays, by running it on sample studies."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean

import torch
from torch import Size, Tensor, nn
from torch.nn.modules.conv import _ConvNd

from kneec_runtime.local.counters import PeakCounter, TrafficCounter, count_resident_values, flop_counter
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.plan.measurements import StudyCompute


@torch.no_grad()
def measure(
    model: nn.Module, run: Callable[[StudyTensors], object], studies: Sequence[StudyTensors]
) -> StudyCompute:
    """Measures a model's average work for a study. `run` must pass one study through the model."""
    gmac, traffic, peaks = [], [], []
    with _encoder_inputs(model) as shapes:
        for study in studies:
            given = study.tensors.values()
            with PeakCounter() as peak, TrafficCounter(given) as moved, flop_counter() as flops:
                run(study)
            gmac.append(flops.get_total_flops() / 2e9)
            traffic.append(moved.values)
            peaks.append(peak.values)
    images = sum(shape[0] for shape in shapes)
    pixels = sum(shape[0] * math.prod(shape[2:]) for shape in shapes)
    return StudyCompute(
        gmac=round(fmean(gmac), 6),
        traffic_values=round(fmean(traffic)),
        peak_values=max(peaks),
        parameters=count_resident_values(model),
        images=math.ceil(images / len(studies)),
        resolution=round(math.sqrt(pixels / images)) if images else 0,
    )


@contextmanager
def _encoder_inputs(model: nn.Module) -> Iterator[list[Size]]:
    """Collects the shape of each batch that reaches the first convolution of a timm encoder in `model`.

    If the model has no timm encoder, its own first convolution is used.
    """
    shapes = []

    def record(layer: _ConvNd, given: tuple[Tensor, ...]) -> None:
        for batch in given[:1]:
            shapes.append(batch.shape if batch.ndim == layer.weight.ndim else batch[None].shape)

    encoders = [module for module in model.modules() if hasattr(module, "pretrained_cfg")] or [model]
    stems = {next((m for m in encoder.modules() if isinstance(m, _ConvNd)), None) for encoder in encoders}
    with ExitStack() as hooks:
        for stem in stems:
            if stem is not None:
                hooks.enter_context(stem.register_forward_pre_hook(record))
        yield shapes
