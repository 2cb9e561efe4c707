"""Finds the timm encoders inside a user's module, and intercepts the calls that give them images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.encoders.layer_state import LayerSnapshot

_IMAGE_METHODS = ("forward", "forward_features", "forward_intermediates")


class UnsuitableEncoderError(Exception):
    """A user's encoder cannot safely be replaced by a faster copy."""


def timm_class(module: nn.Module) -> type | None:
    """Returns the class from `timm.models` that a module is an instance of, or None."""
    return next((kind for kind in type(module).__mro__ if kind.__module__.startswith("timm.models")), None)


@dataclass(frozen=True)
class EncoderMethod:
    """A call of one of timm's own encoder methods, with all arguments except the encoder and the images."""

    owner: type
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, encoder: nn.Module, images: Tensor) -> Any:
        return getattr(self.owner, self.name)(encoder, images, *self.args, **self.kwargs)


CallHandler = Callable[["FoundEncoder", EncoderMethod, Tensor], Any]
"""A function that computes the result of an intercepted call in place of the encoder."""


class FoundEncoder:
    """A timm encoder at `path` inside a user's module, whose calls can be intercepted.

    Interception swaps its class for a subclass, so its attributes, its submodules, `isinstance` and calls to
    `super()` in a user's subclass all keep working.
    """

    def __init__(self, path: str, module: nn.Module, owner: type) -> None:
        self.path, self._module, self._owner = path, module, owner
        self._layers = list(module.modules())[1:]
        self._handler: CallHandler | None = None
        self._snapshot: LayerSnapshot | None = None
        self.plain = object.__new__(own := type(module))
        """An alias of the encoder that shares all its attributes, but is never intercepted."""
        self.plain.__dict__ = module.__dict__
        methods = {name: self._interceptor(name) for name in _IMAGE_METHODS if self._can_answer(name)}
        below = type(own.__name__, (owner,), methods)
        self._intercepting_class = below if own is owner else type(own.__name__, (own, below), {})

    def require_suitable(self) -> None:
        """Raises if a faster copy of the encoder would now behave differently, such as when it has hooks."""
        if self._module.training or any(layer.training for layer in self._layers):
            raise UnsuitableEncoderError(f"encoder {self.path} is in training mode")
        if any(layer._forward_hooks or layer._forward_pre_hooks for layer in self._layers):
            raise UnsuitableEncoderError(f"encoder {self.path} has hooks")
        if any("forward" in vars(layer) for layer in self._layers):
            raise UnsuitableEncoderError(f"encoder {self.path} has a layer whose `forward` was replaced")
        if self._snapshot and not self._snapshot.is_current():
            raise UnsuitableEncoderError(f"the layers of encoder {self.path} change from call to call")

    def remember_state(self) -> None:
        """Notes the layers' settings and weights as they are now, since faster copies will keep them so."""
        self._snapshot = LayerSnapshot(self._module)

    def _can_answer(self, name: str) -> bool:
        """Whether a method can be intercepted.

        `forward` cannot if the user has overridden one of its parts.
        """
        parts = ("forward_features", "forward_head") if name == "forward" else ()
        own, attributes = type(self._module), vars(self._module)
        return hasattr(self._owner, name) and all(
            part not in attributes and getattr(own, part, None) is getattr(self._owner, part, None)
            for part in parts
        )

    def _interceptor(self, name: str) -> Callable[..., Any]:
        def intercept(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
            if not args and "x" in kwargs:
                args = (kwargs.pop("x"),)
            # Copies of the encoder, gradients and a user's own `torch.compile` all need the real layers.
            real = torch.compiler.is_compiling() or module is not self._module or torch.is_grad_enabled()
            if real or not self._handler or not _only_images(args, kwargs):
                return getattr(self._owner, name)(module, *args, **kwargs)
            return self._handler(self, EncoderMethod(self._owner, name, args[1:], kwargs), args[0])

        return intercept

    def intercept(self, handler: CallHandler | None) -> None:
        self._handler = handler
        self._module.__class__ = self._intercepting_class if handler else type(self.plain)


def _only_images(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call's only tensor is a batch of images.

    It is not known how to batch others, such as masks.
    """
    if not args or not isinstance(images := args[0], Tensor):
        return False
    others = any(isinstance(value, Tensor) for value in tree_leaves((args[1:], kwargs)))
    return images.ndim == 4 and images.is_floating_point() and len(images) > 0 and not others


def find_encoders(module: nn.Module) -> list[FoundEncoder]:
    """Finds the outermost timm encoders in a module, at any depth, listing each one only once."""
    found: list[FoundEncoder] = []
    inside: set[nn.Module] = set()
    for path, child in module.named_modules():
        owner = timm_class(child)
        # This wrapper only calls `forward_intermediates` on the encoder that it holds.
        if owner is None or owner.__name__ == "FeatureGetterNet" or child in inside:
            continue
        if hasattr(owner, "forward_features") or hasattr(child, "feature_info"):
            found.append(FoundEncoder(path or "self", child, owner))
            inside.update(child.modules())
    return found


@contextmanager
def intercepted(encoders: Sequence[FoundEncoder], handler: CallHandler) -> Iterator[None]:
    """Sends the encoders' calls to `handler` while the context is active, and then restores the encoders.

    An error that the handler raises is raised again on exit, even if the user's code has caught it.
    """
    errors: list[Exception] = []

    def answer(encoder: FoundEncoder, method: EncoderMethod, images: Tensor) -> Any:
        try:
            # Compiled code would have to be compiled again for tensors that were made in inference mode.
            with torch.inference_mode(False), torch.no_grad():
                return handler(encoder, method, images)
        except Exception as error:
            errors[:] = [error]
            raise

    for encoder in encoders:
        encoder.intercept(answer)
    try:
        yield
    finally:
        for encoder in encoders:
            encoder.intercept(None)
        if errors:
            raise errors.pop()
