"""Prices sets of families with the compiler's cost model, and decides which sets fit the limits."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from kneec.cost.charges import family_charges
from kneec.cost.estimate import Cost, CostLine, price, price_totals
from kneec.cost.sharing import Charge, bundle_charges, merge_charges
from kneec.render.buildable import check_build
from kneec.render.kernel import KERNEL_LIMIT, plan_size_bound, runtime_size_bound
from kneec.spec.blends import blend_of
from kneec.spec.catalog import Catalog
from kneec.spec.spec import Spec
from kneec.spec.spec_schema import SpecFile
from kneec.spec.windows import with_windows

FamilySet = frozenset[int]
"""A set of families, each given by its index in the candidate pool."""

_ROUNDING = 1e-6


def spec_of(catalog: Catalog, names: Sequence[str]) -> Spec:
    """Returns a spec that blends these families equally, for checking whether they can be built together."""
    blend = blend_of([dict.fromkeys(names, 1.0)] * len(catalog.competition.findings), "prob")
    file = SpecFile(name="candidate", families=list(names), reducer="prob")
    return Spec(catalog.document, file, catalog, (blend,))


def _minutes_without_decoding(cost: Cost) -> float:
    """Returns the minutes without decoding, the only term that can shrink when a family is added."""
    return sum(line.minutes for line in cost.lines if line.term != "decode")


class Prices:
    """Prices any set of the pool's families on Kaggle's machine, paying once for what they share."""

    def __init__(self, catalog: Catalog, names: Sequence[str], windows: Sequence[int] = ()) -> None:
        """With `windows`, a family may be listed at several counts. A set may hold only one of them."""
        families = [catalog.families[name] for name in names]
        families = list(map(with_windows, families, windows)) or families
        self.groups = [family.group for family in families]
        self.limit = catalog.competition.limit_minutes
        self._catalog, self._names, self._profile = catalog, names, catalog.kaggle_profile
        self._charges = [family_charges(f, catalog.groups[f.group], self._profile) for f in families]
        self._bundles = bundle_charges(self._charges)
        self._kernel_bytes = {
            name: plan_size_bound(spec_of(catalog, [name]).partial_plan()) for name in set(names)
        }
        self.quick = lru_cache(2**14)(self._quick)
        self.refusals = lru_cache(2**14)(self._refusals)
        self.own_minutes = list(self._own_minutes())
        """The least that each family adds to the minutes of any set, not counting decoding."""

    def exact(self, chosen: FamilySet) -> Cost:
        """Returns the cost of these families exactly as `kneec build` would compute it."""
        return self._price(merge_charges([self._charges[family] for family in sorted(chosen)]).values())

    def working_minutes(self, chosen: FamilySet) -> float:
        """Returns the families' minutes without decoding, which is the part that grows with the windows."""
        return _minutes_without_decoding(self.quick(chosen))

    def encoder_work(self, family: int) -> Hashable:
        """Returns a key that is equal for families that share an encoder's first stage.

        Returns None if the family has no such stage.
        """
        return next((key for key, charge in self._charges[family].items() if charge.images), None)

    def _quick(self, chosen: FamilySet) -> Cost:
        """Returns the total cost of these families: as `exact` does, up to rounding, but not itemised."""
        merged = merge_charges([self._bundles[family] for family in sorted(chosen)])
        return price_totals(merged.values(), self._profile, self._catalog.competition.hidden_studies)

    def _refusals(self, chosen: FamilySet) -> list[str]:
        """Lists the reasons, other than time and memory, why these families cannot be built together."""
        names = sorted(self._names[family] for family in chosen)
        if runtime_size_bound() + sum(map(self._kernel_bytes.__getitem__, names)) < KERNEL_LIMIT:
            return []
        spec = spec_of(self._catalog, names)
        return [problem.message for problem in check_build(spec, cost=self.quick(chosen)).refusals]

    def _own_minutes(self) -> Iterator[float]:
        used = {
            (name, key) for name, bundles in zip(self._names, self._bundles, strict=True) for key in bundles
        }
        users = Counter(key for _, key in used)
        nothing = self._price([]).total
        for bundles in self._bundles:
            # Another family may already have paid for the compilation.
            own = [charge._replace(compilation=None) for key, charge in bundles.items() if users[key] == 1]
            yield _minutes_without_decoding(self._price(own)) - nothing

    def _price(self, charges: Collection[Charge]) -> Cost:
        return price(charges, self._profile, self._catalog.competition.hidden_studies)


@dataclass(frozen=True)
class Budget:
    """A selection's limits on minutes, memory, and the numbers of families and decode groups."""

    prices: Prices
    cap: float
    trial: bool = False
    reserve: float = 0
    max_families: int | None = None
    max_groups: int | None = None
    auc_per_hour: float = 0

    def time_penalty(self, chosen: FamilySet) -> float:
        """Returns the AUC that these families must gain to be worth their planned minutes."""
        return self.auc_per_hour and self.auc_per_hour * self.prices.quick(chosen).total / 60

    def fits(self, chosen: FamilySet) -> bool:
        return not self.overruns(chosen)

    def beside(self, chosen: FamilySet, others: Iterable[int]) -> Iterator[int]:
        """Yields each of `others` that would still fit if added to `chosen`.

        Obvious misfits are not priced.
        """
        room = math.inf
        if chosen:
            cost = self._reserved(self.prices.quick(chosen))
            room = (
                cost.headroom(self.cap, self._limit)
                + cost.total
                - _minutes_without_decoding(cost)
                + _ROUNDING
            )
        return (f for f in others if self.prices.own_minutes[f] <= room and self.fits(chosen | {f}))

    def overruns(self, chosen: FamilySet) -> list[str]:
        """Describes each limit that these families exceed."""
        counts = [
            f"it is {excess} over --max-{what}" for what, excess in self._excess(chosen).items() if excess
        ]
        if counts:
            return counts
        cost = self._reserved(self.prices.quick(chosen))
        if abs(cost.headroom(self.cap, self._limit)) < _ROUNDING:
            cost = self._reserved(self.prices.exact(chosen))
        overruns = [*cost.time_overruns(self.cap, self._limit), *cost.memory_overruns()]
        return overruns or self.prices.refusals(chosen)

    def overrun_size(self, chosen: FamilySet) -> float:
        """Returns how far the families are over budget, roughly in families. It only guides the search."""
        cost = self._reserved(self.prices.quick(chosen))
        minutes = max(-cost.headroom(self.cap, self._limit), 0) / self.cap
        memory = (cost.host_gib + cost.gpu_gib) / cost.profile.host_gib.value if cost.memory_overruns() else 0
        return 5 * (minutes + memory) + sum(self._excess(chosen).values())

    def is_trial(self, chosen: FamilySet) -> bool:
        """Whether these families may not finish within the competition's time limit on a slow day."""
        limit = self.prices.limit
        return bool(self._reserved(self.prices.exact(chosen)).time_overruns(limit, limit))

    @property
    def _limit(self) -> float:
        return math.inf if self.trial else self.prices.limit

    def _excess(self, chosen: FamilySet) -> dict[str, int]:
        groups = len({self.prices.groups[family] for family in chosen}) if self.max_groups else 0
        return {
            "families": max(len(chosen) - (self.max_families or len(chosen)), 0),
            "groups": max(groups - (self.max_groups or 0), 0),
        }

    def _reserved(self, cost: Cost) -> Cost:
        if not self.reserve:
            return cost
        return replace(cost, lines=(*cost.lines, CostLine("gpu", "(reserve)", self.reserve, "estimated")))
