"""Keeps one copy of each stage, however many members hold it."""

from collections.abc import Hashable
from itertools import islice

from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.loading import Loaded
from kneec_runtime.models.network import Network
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.plan import Family, Member, Plan


class Store:
    def __init__(self, plan: Plan, *, half: bool) -> None:
        self._plan, self._half = plan, half
        self._stages: dict[Hashable, Stage] = {}
        self._encoders: dict[Hashable, tuple[Stage, ...]] = {}

    def encoder(self, loaded: Loaded, network: Network) -> Encoder:
        """The member's encoder, rewritten. The network's backbone is used up."""
        family = loaded.family
        part = family.encoder_weights or loaded.member.checkpoint
        origin = (loaded.hashes[part], part.key, family.rename, network.architecture)
        if origin not in self._encoders:
            # The lock only says how far to look. What is shared is decided by the weights that were loaded.
            keys = list(islice(network.stage_digests(loaded.normalisation), self._shared_depth(loaded)))
            stages = []
            for depth, plain in enumerate(network.stages()):
                key = keys[depth] if depth < len(keys) else (origin, depth)
                if key not in self._stages:
                    self._stages[key] = Stage(plain, half=self._half)
                stages.append(self._stages[key])
            self._encoders[origin] = tuple(stages)
        return Encoder(self._encoders[origin], family.compiled)

    def _shared_depth(self, loaded: Loaded) -> int:
        """A member with the very same encoder is left out: it is shared without hashing its stages."""
        mine = _declared(loaded.family, loaded.member)
        others = [m for family in self._plan.families for m in family.members if _declared(family, m) != mine]
        return max((common_length(loaded.member.stages, m.stages) for m in others), default=0)


def _declared(family: Family, member: Member) -> Hashable:
    return family.parts(member)[0], family.rename, member.stages
