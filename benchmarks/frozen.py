"""Makes stand-in members share the first layers of their encoders."""

import torch

from kneec_runtime.local.inspection import inspect_family

VIT_EMBEDDING = ("cls_token", "pos_embed", "patch_embed.")


def freeze(source, target, prefixes):
    """Gives the checkpoint `target` the encoder weights that `source` has under these prefixes."""
    content, frozen = torch.load(target), torch.load(source)["model"]
    starts = tuple(f"backbone.{prefix}" for prefix in prefixes)
    content["model"] |= {key: value for key, value in frozen.items() if key.startswith(starts)}
    torch.save(content, target)


def with_stages(plan, family, paths):
    """The family with the stage digests that a lock would record."""
    stages = inspect_family(plan, family, paths).stages
    members = tuple(member.model_copy(update={"stages": stages[member.name]}) for member in family.members)
    return family.model_copy(update={"members": members})
