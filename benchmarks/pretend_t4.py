"""Lets torch trace and schedule work for a T4 on a machine without one, on tensors that hold no data."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch._subclasses import FakeTensorMode

from kneec_runtime.models.rewrites import copy_module
from kneec_runtime.models.routes.compiler import TorchCompiler

CARD = torch.device("cuda:0")
_INTERFACE = "torch._dynamo.device_interface.CudaInterface"
_PROPERTIES = SimpleNamespace(
    name="Tesla T4",
    gcnArchName="Tesla T4",
    major=7,
    minor=5,
    multi_processor_count=40,
    max_threads_per_multi_processor=1024,
    max_threads_per_block=1024,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=49152,
    shared_memory_per_multiprocessor=65536,
    L2_cache_size=4 * 2**20,
    total_memory=15 * 2**30,
    warp_size=32,
)


def _efficient_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None):
    """The only fused attention that a T4 has. Torch would ask the driver before choosing it."""
    bias = None if attn_mask is None else attn_mask.expand(*query.shape[:3], key.shape[2])
    if len({tensor.dtype for tensor in (query, key, value, bias) if tensor is not None}) > 1:
        raise RuntimeError("attention was given tensors of different dtypes")
    attend = torch.ops.aten._scaled_dot_product_efficient_attention
    return attend(query, key, value, bias, False, dropout_p, is_causal, scale=scale)[0]


@contextmanager
def pretend_t4():
    """Inside, new tensors are fake, and may be put on `CARD`."""
    answers = {
        "torch.cuda.get_device_properties": lambda *_: _PROPERTIES,
        "torch.cuda.get_device_capability": lambda *_: (7, 5),
        f"{_INTERFACE}.get_device_properties": lambda *_: _PROPERTIES,
        f"{_INTERFACE}.Worker.get_device_properties": lambda *_: _PROPERTIES,
        "torch._inductor.scheduler.has_triton": lambda: True,
        "torch.cuda.current_device": lambda: 0,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        # Fake weights have no values.
        "kneec_runtime.models.encoders.half_weights._fit_in_fp16": lambda _: True,
        "kneec_runtime.models.encoders.half_weights._selected_on_host": lambda *_: torch.empty(1),
        "torch.nn.functional.scaled_dot_product_attention": _efficient_attention,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch(name, answer))
        yield stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))


def on_card(module, dtype=torch.float32):
    """A copy of the module with fake weights on `CARD`. Only for use inside `pretend_t4`."""

    def fake(tensor):
        kind = dtype if tensor.is_floating_point() else tensor.dtype
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=kind, device=CARD)

    return copy_module(module, fake)


class _Scheduled(BaseException):
    """Ends a compilation once its kernels are decided. Torch would wrap an ordinary exception."""


def compiled_bytes(stage, values):
    """What Inductor's scheduler says that the compiled stage reads and writes, library kernels included."""

    def stop_after_fusion(graph):
        graph.init_wrapper_code()
        graph._update_scheduler()
        raise _Scheduled(sum(node.get_read_write_buffers_sizes() for node in graph.scheduler.nodes))

    with (
        patch("torch._inductor.graph.GraphLowering.compile_to_module", stop_after_fusion),
        torch._inductor.config.patch(fx_graph_cache=False),
        TorchCompiler().trial("count"),
    ):
        try:
            stage.run(values, compiled=True)
        except _Scheduled as scheduled:
            return scheduled.args[0]
    raise RuntimeError("the stage was not compiled")
