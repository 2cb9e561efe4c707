"""Holds what a checkpoint says about itself against the plan."""

from typing import Any

import numpy as np
import torch

from kneec_runtime.errors import RunError
from kneec_runtime.models.device import untuned
from kneec_runtime.models.images import Normalisation, Preparation
from kneec_runtime.models.network import Network
from kneec_runtime.plan import Family, finding_key

FINGERPRINT_TOLERANCE = 2e-3


def check_declaration(notes: dict[str, Any], family: Family) -> None:
    if family.model.kind == "builtin" and isinstance(arch := notes.get("arch"), str):
        declared = family.model.encoder
        if arch.partition(".")[0] != declared.partition(".")[0]:
            raise RunError(f"was saved with arch {arch!r}, but the family declares encoder {declared!r}")
    if (res := notes.get("res")) is not None and set(np.ravel(res).astype(str)) - {
        str(family.resolution),
        str(float(family.resolution)),
    }:
        raise RunError(f"was saved with res {res}, but the family declares resolution {family.resolution}")


def finding_columns(notes: dict[str, Any], findings: tuple[str, ...]) -> list[int]:
    """For each finding, the model's output that holds it."""
    if notes.get("lab") is None:
        return list(range(len(findings)))
    names = [str(name) for name in np.ravel(notes["lab"])]
    keys = [finding_key(name) for name in names]
    if sorted(keys) != sorted(map(finding_key, findings)):
        raise RunError(f"was saved with lab {names}, which are not the findings {list(findings)}")
    return [keys.index(finding_key(finding)) for finding in findings]


@untuned()
def check_fingerprint(notes: dict[str, Any], network: Network, normalisation: Normalisation) -> None:
    """The public slot models carry their logits for one seeded input."""
    if notes.get("fingerprint") is None or network.family.model.feed != "slot":
        return
    try:
        saved = torch.as_tensor(notes["fingerprint"]).detach().float().reshape(2, 1, network.shape.findings)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RunError(f"has a fingerprint that is not logits [2, {network.shape.findings}]") from error
    size, slots, device = network.family.resolution, network.shape.slots, next(network.parameters()).device
    seeded = torch.Generator().manual_seed(2026)
    windows = torch.randint(0, 256, (2 * slots, 3, size, size), generator=seeded, dtype=torch.uint8)
    images = Preparation(size, normalisation)(windows).unflatten(0, (2, slots))
    mask = torch.ones(2, slots, dtype=torch.bool)
    mask[1, -1] = False
    gap = float((network.pass_logits(images.to(device), mask.to(device)).cpu() - saved).abs().max())
    if not gap <= FINGERPRINT_TOLERANCE:
        raise RunError(
            f"fails its fingerprint test: logits differ by {gap:.2g}, over {FINGERPRINT_TOLERANCE}; "
            "check the family's encoder, resolution and features"
        )
