"""Runs the self-test that the public slot models carry in their checkpoints."""

from typing import Any

import torch

from kneec_runtime.errors import RunError
from kneec_runtime.models.device import without_cudnn_benchmark
from kneec_runtime.models.images import Normalisation, Preprocessor
from kneec_runtime.models.network import Network

FINGERPRINT_TOLERANCE = 2e-3


@without_cudnn_benchmark()
def check_fingerprint(saved_values: dict[str, Any], network: Network, normalisation: Normalisation) -> None:
    """Checks that a slot model reproduces its checkpoint's fingerprint, if there is one.

    A fingerprint is the stored logits for a seeded input.
    """
    if saved_values.get("fingerprint") is None or network.family.model.feed != "slot":
        return
    try:
        saved = (
            torch.as_tensor(saved_values["fingerprint"])
            .detach()
            .float()
            .reshape(2, 1, network.shape.findings)
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise RunError(f"has a fingerprint that is not logits [2, {network.shape.findings}]") from error
    size, slots, device = network.family.resolution, network.shape.slots, next(network.parameters()).device
    seeded = torch.Generator().manual_seed(2026)
    windows = torch.randint(0, 256, (2 * slots, 3, size, size), generator=seeded, dtype=torch.uint8)
    images = Preprocessor(size, normalisation)(windows).unflatten(0, (2, slots))
    mask = torch.ones(2, slots, dtype=torch.bool)
    mask[1, -1] = False
    gap = float((network.pass_logits(images.to(device), mask.to(device)).cpu() - saved).abs().max())
    if not gap <= FINGERPRINT_TOLERANCE:
        raise RunError(
            f"fails its fingerprint test: logits differ by {gap:.2g}, over {FINGERPRINT_TOLERANCE}; "
            "check the family's encoder, resolution and features"
        )
