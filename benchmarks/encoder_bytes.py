"""Bytes that an encoder reads and writes for one window on a T4, in fp16: plain, rewritten and compiled.

    python -m benchmarks.encoder_bytes [--encoder NAME] [--resolution N] [--all]

Everything runs on fake CUDA tensors, so no GPU is needed. Caches are ignored throughout.

The denominator is timm's own module in eager fp16, in a notebook's batches of 16. Each of its operators moves
each input and output once, and a view moves nothing. The second pass that torch makes on CUDA to add a
convolution's bias is left out, in the plain form's favour. The eager route is counted in the same way.

A compiled form is counted by Inductor: the sum of its scheduler's read and write sizes after fusion, with
cuBLAS, cuDNN and attention kernels included, at the lane's batch size. No code is generated or built.
"""

import argparse

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.plain_models import BATCH
from benchmarks.pretend_t4 import CARD, compiled_bytes, on_card, pretend_t4
from kneec_runtime.models.encoders.architecture import Architecture
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.encoders.stages import split
from kneec_runtime.plan import batch_size

_FREE = {"_unsafe_view", "empty", "device"}
FUSED = "compiled with fused forms"


def _bytes(tensor):
    """A broadcast axis is read once."""
    values = torch.Size(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return values.numel() * tensor.element_size()


class OperatorBytes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.total = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view and func.overloadpacket.__name__ not in _FREE:
            # Norms and attention also return statistics, which only training reads.
            output = result[0] if isinstance(result, tuple) else result
            inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
            self.total += sum(map(_bytes, [*inputs, output]))
        return result


def _eager(forward, images):
    with OperatorBytes() as moved:
        forward(images)
    return moved.total / len(images)


def _compiled(stages, images):
    total, values = 0, images.contiguous(memory_format=torch.channels_last)
    for stage in stages:
        total += compiled_bytes(stage, values)
        values = stage.run(values, compiled=False)
    return total / len(images)


@torch.no_grad()
def count(name, resolution, *, every_form=False):
    """Bytes a window, by form."""
    architecture = Architecture(name, resolution, "pooled")
    backbone = architecture.empty().eval()
    with pretend_t4():
        plain = on_card(backbone, torch.float16)
        stages = tuple(Stage(stage, half=True) for stage in split(architecture, on_card(backbone)))
        notebook, images = (
            torch.empty(size, 3, resolution, resolution, dtype=torch.float16, device=CARD)
            for size in (BATCH, batch_size(resolution, cuda=True))
        )
        moved = {"plain": _eager(plain, notebook), "eager": _eager(Encoder(stages), images)}
        if every_form:
            untouched = Stage(plain, half=False, rewritten=False)
            untouched.dtype = torch.float16
            moved["plain, compiled as it is"] = _compiled([untouched], images)
            moved["compiled"] = _compiled(stages, images)
        return moved | {FUSED: _compiled([stage.fusable or stage for stage in stages], images)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="coatnet_rmlp_2_rw_384")
    parser.add_argument("--resolution", type=int, default=384)
    parser.add_argument("--all", action="store_true", help="also compile the plain and the unfused form")
    parser.add_argument("--quick", action="store_true", help="a tiny encoder")
    options = parser.parse_args()
    encoder = ("test_efficientnet", 64) if options.quick else (options.encoder, options.resolution)
    moved = count(*encoder, every_form=options.all)
    for form, size in moved.items():
        print(f"{form:28} {size / 1e6:8.1f} MB a window  {size / moved['plain']:.3f} of plain")


if __name__ == "__main__":
    main()
