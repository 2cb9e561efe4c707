"""Turns a method of a user's timm encoder into the stages that a lane runs."""

import inspect
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any

from timm.models import VisionTransformer, _features
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.encoders.architecture import Backbone
from kneec_runtime.models.encoders.discovery import EncoderMethod
from kneec_runtime.models.encoders.encoder import PlainEncoder
from kneec_runtime.models.encoders.stages import OpaqueEncoder, as_stage, layers_by_stage


def staged(net: Backbone, method: EncoderMethod, image: Tensor) -> tuple[PlainEncoder, Any]:
    """Splits an encoder's method into stages, and also returns the method's own output for `image`.

    The method is run once to see which layers' outputs it returns. Any later layers are left out.
    """
    stages = layers_by_stage(net)
    layers = list(chain.from_iterable(stages))
    positions: dict[int, int] = {}
    versions: dict[int, tuple[Tensor, int]] = {}
    alive = []  # Keeps outputs alive, since a freed one's `id` could be reused.

    def record(layer: nn.Module, _inputs: Any, output: Any) -> None:
        alive.append(output)
        positions[id(output)] = layers.index(layer) + 1
        if isinstance(output, Tensor):
            versions[layers.index(layer) + 1] = output, output._version

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        output = method(net, image)
    taps = [positions.get(id(leaf), 0) for leaf in tree_leaves(output)]
    transformer_method = method.name if method.owner is VisionTransformer else None
    if transformer_method == "forward":
        taps = [len(layers)]  # It ends in a method, which no hook sees.
    if transformer_method == "forward_intermediates" and (
        plain := _transformer_intermediates(net, method, layers)
    ):
        return plain, output
    if not all(taps):
        return PlainEncoder([OpaqueEncoder(net, method)]), output
    cuts = sorted({*taps, *(end for end in accumulate(map(len, stages)) if end < max(taps))})
    # An output that a later layer edits in place cannot be kept for other members, so no stage ends there.
    edited = {end for end, (tensor, version) in versions.items() if tensor._version != version}
    cuts = [cut for cut in cuts if cut in taps or cut not in edited]
    modules = [as_stage(layers[start:end]) for start, end in pairwise([0, *cuts])]
    return PlainEncoder(modules, tuple(cuts.index(tap) + 1 for tap in taps)), output


def _transformer_intermediates(
    net: Backbone, method: EncoderMethod, layers: list[nn.Module]
) -> PlainEncoder | None:
    """Splits a vision transformer's `forward_intermediates` into stages, plus a final reshaping step."""
    call = inspect.signature(net.forward_intermediates).bind(None, *method.args, **method.kwargs)
    call.apply_defaults()
    options = call.arguments
    if options.get("output_dict") or options.get("is_causal"):
        return None
    taken, last = _features.feature_take_indices(len(net.blocks), options["indices"])
    blocks, with_final = sorted(set(taken)), not options["intermediates_only"]
    if with_final:
        blocks.append(last if options["stop_early"] else len(net.blocks) - 1)
    taps = tuple(block + 2 for block in blocks)  # The embedding is the first stage.
    as_maps = options["output_fmt"] == "NCHW"
    finish = _TokenOutputs(net, options["norm"], options["return_prefix_tokens"], as_maps, with_final)
    return PlainEncoder(layers[: max(taps)], taps, finish)


@dataclass(frozen=True)
class _TokenOutputs:
    """Converts transformer block outputs into the tensors that `forward_intermediates` returns."""

    net: Backbone
    normalised: bool
    with_prefix: bool
    as_maps: bool
    with_final: bool

    def __call__(self, outputs: list[Tensor], image_size: tuple[int, ...]) -> list[Tensor]:
        net, prefix = self.net, self.net.num_prefix_tokens
        results = [net.norm(outputs[-1].float())] if self.with_final else []
        for output in outputs[: len(outputs) - len(results)]:
            tokens = net.norm(output.float()) if self.normalised else output
            patches = tokens[:, prefix:]
            if self.as_maps:
                patches = patches.mT.unflatten(2, net.patch_embed.dynamic_feat_size(image_size))
            results += [patches, tokens[:, :prefix]] if self.with_prefix and prefix else [patches]
        return results
