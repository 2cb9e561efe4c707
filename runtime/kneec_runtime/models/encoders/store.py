"""Keeps one copy of each stage, however many members hold it."""

from collections.abc import Hashable
from itertools import islice
from weakref import WeakValueDictionary

from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.loading import Loaded
from kneec_runtime.models.network import Network
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.models.routes.ladder import Candidate
from kneec_runtime.plan import Family, Member, Plan


class Store:
    def __init__(self, plan: Plan, *, half: bool) -> None:
        self._plan, self._half = plan, half
        # Weak, so that a form which no member ends up using frees its weights.
        self._stages: WeakValueDictionary[Hashable, Stage] = WeakValueDictionary()

    def candidates(self, loaded: Loaded, network: Network) -> list[Candidate[Encoder]]:
        """Every form of the member's encoder, for a `Ladder` to choose from."""
        plain, source = network.stages(), origin(loaded, network)
        # The lock only says how far to look. What is shared is decided by the weights that were loaded.
        keys: list[Hashable] = [
            *islice(network.stage_digests(loaded.normalisation), self._shared_depth(loaded))
        ]
        keys += [(source, depth) for depth in range(len(keys), len(plain))]
        built: list[Stage] = []  # keeps the rewritten stages alive from one candidate to the next

        def stages(*, half: bool, rewritten: bool) -> tuple[Stage, ...]:
            for key, module in zip(keys, plain, strict=True):
                stage = self._stages.get((key, half, rewritten)) or Stage(
                    module, half=half, rewritten=rewritten
                )
                self._stages[key, half, rewritten] = stage
                built.append(stage)
            return tuple(built[-len(plain) :])

        def rewritten() -> tuple[Stage, ...]:
            return stages(half=self._half, rewritten=True)

        def fused() -> Encoder | None:
            if not any(stage.fusable for stage in rewritten()):
                return None
            return Encoder(tuple(stage.fusable or stage for stage in rewritten()), compiled=True)

        return [
            Candidate("compiled", lambda: Encoder(rewritten(), compiled=True)),
            Candidate("compiled", fused, "with fused forms"),
            Candidate("eager", lambda: Encoder(rewritten())),
            Candidate("autocast", lambda: Encoder(stages(half=True, rewritten=False))),
            Candidate("fp32", lambda: Encoder(stages(half=False, rewritten=False))),
        ]

    def _shared_depth(self, loaded: Loaded) -> int:
        """A member with the very same encoder is left out: it is shared without hashing its stages."""
        mine = _declared(loaded.family, loaded.member)
        others = [m for family in self._plan.families for m in family.members if _declared(family, m) != mine]
        return max((common_length(loaded.member.stages, m.stages) for m in others), default=0)


def origin(loaded: Loaded, network: Network) -> Hashable:
    """Equal for members whose encoders were loaded from the same bytes in the same way."""
    family = loaded.family
    part = family.encoder_weights or loaded.member.checkpoint
    return loaded.hashes[part], part.key, family.rename, family.ignore, network.architecture


def _declared(family: Family, member: Member) -> Hashable:
    return family.parts(member)[0], family.rename, member.stages
