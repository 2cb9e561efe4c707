"""Keeps a single copy of each encoder stage, however many members have the same weights for it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from torch import nn

from kneec_runtime.models.encoders.encoder import Encoder, PlainEncoder, Stage
from kneec_runtime.models.encoders.stages import identity
from kneec_runtime.models.routes.selection import RouteCandidate


class _CachedEncoder(NamedTuple):
    """An encoder that the cache has seen, with what is needed to compare its stages with another's."""

    keys: list[object]
    identity_at: Callable[[int], str | None]
    origin: Hashable


class StageCache:
    """Builds each route's stages on demand, and shares them between encoders whose first stages match."""

    def __init__(self, *, half: bool) -> None:
        self._half = half
        self._known: list[_CachedEncoder] = []
        # Weak, so that a form which no member ends up using frees its weights.
        self._stages: WeakValueDictionary[Hashable, Stage] = WeakValueDictionary()

    def candidates(
        self, plain: PlainEncoder, origin: Hashable = None, compared: int | None = None
    ) -> list[RouteCandidate[Encoder]]:
        """Returns a candidate for each route of an encoder, for a `RouteSelector` to choose from.

        Encoders with the same `origin` are taken to be identical. `compared` limits the comparison with other
        encoders to that many leading stages, which lets the unmodified weights be freed afterwards.
        """
        keys = self._keys(plain.modules, origin, compared)
        built: list[Stage] = []  # keeps the rewritten stages alive from one candidate to the next

        def stages(*, half: bool, rewritten: bool) -> tuple[Stage, ...]:
            for key, module in zip(keys, plain.modules, strict=True):
                stage = self._stages.get((key, half, rewritten)) or Stage(
                    module, half=half, rewritten=rewritten
                )
                self._stages[key, half, rewritten] = stage
                built.append(stage)
            return tuple(built[-len(keys) :])

        def rewritten() -> tuple[Stage, ...]:
            return stages(half=self._half, rewritten=True)

        def encoder(stages: Sequence[Stage], *, compiled: bool = False) -> Encoder:
            return Encoder(tuple(stages), compiled, plain.taps, plain.finish)

        def fused() -> Encoder | None:
            if not any(stage.fusable for stage in rewritten()):
                return None
            return encoder([stage.fusable or stage for stage in rewritten()], compiled=True)

        return [
            RouteCandidate("compiled", lambda: encoder(rewritten(), compiled=True)),
            RouteCandidate("compiled", fused, "with fused forms"),
            RouteCandidate("eager", lambda: encoder(rewritten())),
            RouteCandidate("autocast", lambda: encoder(stages(half=True, rewritten=False))),
            RouteCandidate("fp32", lambda: encoder(stages(half=False, rewritten=False))),
        ]

    def _keys(self, modules: Sequence[nn.Module], origin: Hashable, compared: int | None) -> list[object]:
        """A cache key for each stage. Two encoders have the same keys until their first differing stage."""
        identity_at: Callable[[int], str | None]
        if compared is None:  # Weights are hashed only up to the first stage that differs.
            identity_at = cache(lambda depth: identity(modules[depth]))
        else:
            identity_at = dict(enumerate(map(identity, modules[:compared]))).get

        def common_keys(other: _CachedEncoder) -> list[object]:
            if origin is not None and origin == other.origin:
                return other.keys
            depth, limit = 0, min(len(modules), len(other.keys))
            while depth < limit and (theirs := other.identity_at(depth)) and theirs == identity_at(depth):
                depth += 1
            return other.keys[:depth]

        common = max(map(common_keys, self._known), key=len, default=[])
        keys = [*common, *(object() for _ in modules[len(common) :])]
        self._known.append(_CachedEncoder(keys, identity_at, origin))
        return keys
