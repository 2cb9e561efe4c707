"""Holds a rewritten or compiled encoder against the form that it came from."""

import logging
import time

from torch import Tensor

from kneec_runtime.errors import RunError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, untuned
from kneec_runtime.models.encoders.encoder import Encoder
from kneec_runtime.models.images import Preparation, seeded_windows
from kneec_runtime.models.loading import Loaded
from kneec_runtime.models.network import Network

TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}
"""Of the features' length. Rounding stays far below these, and a wrong rewrite far above."""
_TIMED_CALLS = 5


def probe(loaded: Loaded, device: Device) -> Tensor:
    """One seeded image."""
    size = loaded.family.resolution
    image: Tensor = Preparation(size, loaded.normalisation)(seeded_windows(1, size))
    return image.to(device.target)


@untuned()
def plain_features(network: Network, image: Tensor) -> Tensor:
    architecture = network.architecture
    try:
        return architecture.features(network.backbone, image)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise RunError(
            f"family {network.family.name}: encoder {architecture.name} cannot take an image of "
            f"resolution {architecture.resolution}: {error}"
        ) from error


def disagreement(encoder: Encoder, image: Tensor, expected: Tensor, batching: Batching) -> float:
    """The relative error on the route that studies will take. Zero if `expected` is not finite."""
    if not expected.isfinite().all():
        return 0.0
    found = batching(encoder, image)
    if not found.isfinite().all():
        found = encoder.in_fp32(image)
    return float((found.float() - expected).norm() / expected.norm().clamp(min=1e-12))


def require_agreement(error: float, loaded: Loaded, device: Device) -> None:
    if not error <= TOLERANCE[device.precision]:
        raise RunError(
            f"member {loaded.member.name}: its optimised encoder in {device.precision} differs from the "
            f"plain one by {error:.2%} on a seeded image"
        )


def compile_speedup(encoder: Encoder, image: Tensor, batching: Batching, device: Device) -> float:
    """Eager time over compiled time for a full batch, or 0 if compiling fails or changes the features."""
    eager, compiled = Encoder(encoder.stages), Encoder(encoder.stages, compiled=True)
    full = Batching(batching.size, padded=True)
    images, _ = next(full.split(image))
    try:
        # Not left to `disagreement`, which would redo such a batch in eager fp32 and find it right.
        if not compiled(images).isfinite().all():
            return 0.0
        if not disagreement(compiled, image, eager.in_fp32(image), full) <= TOLERANCE[device.precision]:
            return 0.0
    except Exception as error:  # a compiler can fail in any way, and the eager form is always there
        logging.getLogger(__name__).warning("torch.compile failed: %s", str(error).partition("\n")[0])
        return 0.0
    return _seconds(eager, images) / _seconds(compiled, images)


def _seconds(encoder: Encoder, images: Tensor) -> float:
    times = []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        encoder(images).cpu()
        times.append(time.perf_counter() - start)
    return min(times)
