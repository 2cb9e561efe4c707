"""Bytes that an encoder's operators read and write for one window, plain against rewritten.

    python -m benchmarks.encoder_bytes [--encoder NAME] [--resolution N]

Both forms run at the batch size that they use on a GPU, on tensors without data, so no GPU is needed. An
operator moves each of its inputs and outputs once, at two bytes a value; a view moves nothing. Caches are
ignored. `on CUDA` adds what torch does there inside one operator: a second pass for a convolution's bias.
"""

import argparse
from collections import Counter

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.plain_models import BATCH
from kneec_runtime.models.encoders.architecture import Architecture
from kneec_runtime.models.encoders.encoder import Encoder, Stage, encode
from kneec_runtime.models.encoders.stages import split
from kneec_runtime.plan import batch_size

_FREE = {"_unsafe_view", "empty", "device"}


def _bytes(tensor):
    """A broadcast axis is read once."""
    values = torch.Size(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return values.numel() * (2 if tensor.is_floating_point() else tensor.element_size())


class Traffic(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.bytes, self.launches, self.bias_passes = Counter(), 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if not func.is_view and name not in _FREE:
            # Norms and attention also return statistics, which only training reads.
            output = result[0] if isinstance(result, tuple) else result
            tensors = [leaf for leaf in tree_leaves((args, kwargs, output)) if isinstance(leaf, torch.Tensor)]
            self.bytes[name.strip("_")] += sum(map(_bytes, tensors))
            self.launches += 1
            if name == "convolution" and args[2] is not None:
                self.bias_passes += 2 * _bytes(output)
        return result


@torch.no_grad()
def count(name, resolution):
    """The traffic of one call of each form, with its batch size."""
    architecture = Architecture(name, resolution, "pooled")
    backbone = architecture.create().eval()
    plain = _watch(backbone, BATCH, resolution)
    encoder = Encoder(tuple(Stage(stage, half=False) for stage in split(architecture, backbone)))
    size = batch_size(resolution, cuda=True)
    rewritten = _watch(lambda images: next(encode([encoder], images)), size, resolution)
    return {"plain": (plain, BATCH), "rewritten": (rewritten, size)}


def _watch(forward, size, resolution):
    with FakeTensorMode(allow_non_fake_inputs=True):
        images = torch.empty(size, 3, resolution, resolution)
        with Traffic() as traffic:
            forward(images)
    return traffic


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="coatnet_rmlp_2_rw_384")
    parser.add_argument("--resolution", type=int, default=384)
    options = parser.parse_args()
    totals = []
    for form, (traffic, size) in count(options.encoder, options.resolution).items():
        total = traffic.bytes.total()
        totals.append((total / size, (total + traffic.bias_passes) / size))
        gigabytes = f"{totals[-1][0] / 1e9:.3f} GB a window, {totals[-1][1] / 1e9:.3f} on CUDA"
        print(f"{form}: {gigabytes}; {traffic.launches} operators a batch of {size}")
        for operator, moved in traffic.bytes.most_common(10):
            print(f"  {operator:44} {moved / size / 1e6:7.1f} MB {moved / total:4.0%}")
    (plain, plain_cuda), (rewritten, rewritten_cuda) = totals
    print(f"rewritten / plain: {rewritten / plain:.2f}, {rewritten_cuda / plain_cuda:.2f} on CUDA")


if __name__ == "__main__":
    main()
