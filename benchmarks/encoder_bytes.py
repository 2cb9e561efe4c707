"""Bytes that an encoder's operators read and write for one window, plain against rewritten.

    python -m benchmarks.encoder_bytes [--encoder NAME] [--resolution N]

Both forms run at the batch size that they use on a GPU, on tensors without data, so no GPU is needed. An
operator moves each of its inputs and outputs once, at two bytes a value; a view moves nothing. Caches are
ignored. `on CUDA` adds what torch does there inside one operator: a second pass for a convolution's bias.

The last two lines are estimates from the same list of operators, not counts of a compiled model. One joins
the light operators between two matrix products into one kernel, which is the most that torch.compile does on
a T4. The other also joins them to the product before, which needs kernels that torch does not have there.
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.encoder_sizes import without_data
from benchmarks.plain_models import BATCH
from kneec_runtime.models.encoders.architecture import Architecture
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.encoders.stages import split
from kneec_runtime.plan import batch_size

_FREE = {"_unsafe_view", "empty", "device"}
_PRODUCTS = ("convolution", "mm", "scaled_dot_product")


def _bytes(tensor):
    """A broadcast axis is read once."""
    values = torch.Size(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return values.numel() * (2 if tensor.is_floating_point() else tensor.element_size())


@dataclass
class Operator:
    name: str
    reads: list
    """Each input as its origin and its bytes. The origin is the index of the operator that wrote it."""
    written: int

    @property
    def bytes(self):
        return self.written + sum(size for _, size in self.reads)


class Traffic(TorchDispatchMode):
    def __init__(self, images=1):
        super().__init__()
        self.images, self.operators, self.bias_passes = images, [], 0
        self._origins = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if not func.is_view and name not in _FREE:
            # Norms and attention also return statistics, which only training reads.
            output = result[0] if isinstance(result, tuple) else result
            inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
            reads = [(self._origins.get(tensor.untyped_storage()), _bytes(tensor)) for tensor in inputs]
            self._origins[output.untyped_storage()] = len(self.operators)
            self.operators.append(Operator(name.strip("_"), reads, _bytes(output)))
            if name == "convolution" and args[2] is not None:
                self.bias_passes += 2 * _bytes(output)
        return result

    @property
    def eager(self):
        return sum(operator.bytes for operator in self.operators)

    def fused(self, *, into_products):
        """The bytes if neighbouring operators were one kernel, which moves only what others need."""
        kernels, after_product = [], False
        for index, operator in enumerate(self.operators):
            product = any(word in operator.name for word in _PRODUCTS)
            apart = product or not kernels or (after_product and not into_products)
            kernels.append(index if apart else kernels[-1])
            after_product = product
        read, written = 0, {len(kernels) - 1}
        for kernel, operator in zip(kernels, self.operators, strict=True):
            for origin, size in operator.reads:
                if origin is None or kernels[origin] != kernel:
                    read += size
                    written.add(origin)
        return read + sum(self.operators[origin].written for origin in written - {None})


@torch.no_grad()
def count(name, resolution):
    """The traffic of one call of each form."""
    architecture = Architecture(name, resolution, "pooled")
    backbone, mode = without_data(architecture)
    with mode:
        plain = _watch(backbone, BATCH, resolution)
        encoder = Encoder(tuple(Stage(stage, half=False) for stage in split(architecture, backbone)))
        return {"plain": plain, "rewritten": _watch(encoder, batch_size(resolution, cuda=True), resolution)}


def _watch(forward, size, resolution):
    images = torch.empty(size, 3, resolution, resolution)
    with Traffic(size) as traffic:
        forward(images)
    return traffic


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="coatnet_rmlp_2_rw_384")
    parser.add_argument("--resolution", type=int, default=384)
    parser.add_argument("--quick", action="store_true", help="a tiny encoder")
    options = parser.parse_args()
    forms = count(*(("test_resnet", 64) if options.quick else (options.encoder, options.resolution)))
    plain, rewritten = forms.values()

    def shown(moved, traffic):
        return f"{moved / traffic.images / 1e9:.3f} GB a window"

    def share(moved, of):
        return f"{moved / rewritten.images / (of / plain.images):.2f}"

    for form, traffic in forms.items():
        on_cuda = shown(traffic.eager + traffic.bias_passes, traffic)
        launches = f"{len(traffic.operators)} operators a batch of {traffic.images}"
        print(f"{form}: {shown(traffic.eager, traffic)}, {on_cuda} on CUDA; {launches}")
        by_name = Counter()
        for operator in traffic.operators:
            by_name[operator.name] += operator.bytes
        for name, moved in by_name.most_common(10):
            print(f"  {name:44} {moved / traffic.images / 1e6:7.1f} MB {moved / traffic.eager:4.0%}")
    on_cuda = share(rewritten.eager + rewritten.bias_passes, plain.eager + plain.bias_passes)
    print(f"rewritten / plain: {share(rewritten.eager, plain.eager)}, {on_cuda} on CUDA")
    for label, into_products in (("to one another", False), ("to the products", True)):
        moved = rewritten.fused(into_products=into_products)
        print(
            f"light operators joined {label}: {shown(moved, rewritten)}, {share(moved, plain.eager)} of plain"
        )


if __name__ == "__main__":
    main()
