"""Which sets of families may be chosen, by the compiler's own cost model."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from operator import attrgetter

from kneec.cost.charges import Charge, Charges, family_charges
from kneec.cost.estimate import Cost, Line, price
from kneec.spec.catalog import Catalog

Families = frozenset[int]

_AMOUNTS = [field.name for field in fields(Charge) if field.name not in ("cause", "measured")]
_PEAKS = ("working_bytes", "file_bytes")
_COMBINE = [max if name in _PEAKS else sum for name in _AMOUNTS]
_amounts = attrgetter(*_AMOUNTS)
_ROUNDING = 1e-6


def _combined(rows: Collection[Sequence[float]]) -> list[float]:
    return [combine(column) for combine, column in zip(_COMBINE, zip(*rows, strict=True), strict=True)]


def _but_decoding(cost: Cost) -> float:
    """Decoding alone can shrink as families are added, since it hides behind them."""
    return sum(line.minutes for line in cost.lines if line.term != "decode")


class Prices:
    """Prices any set of the pool's families, paying once for what they share."""

    def __init__(self, catalog: Catalog, names: Sequence[str]) -> None:
        families = [catalog.families[name] for name in names]
        self.groups = [family.group for family in families]
        self.limit = catalog.competition.limit_minutes
        self._catalog = catalog
        self._charges = [family_charges(f, catalog.groups[f.group], catalog.profile) for f in families]
        self._bundles = _bundled(self._charges)
        self.quick = lru_cache(2**14)(self._quick)
        self.own_minutes = [self._own_minutes(family) for family in range(len(names))]
        """What each adds to any set at the least, decoding aside."""

    def exact(self, chosen: Families) -> Cost:
        """What `build` will say."""
        charges: Charges = {}
        for family in sorted(chosen):
            for key, charge in self._charges[family].items():
                charges.setdefault(key, charge)
        return self._price(charges.values())

    def _quick(self, chosen: Families) -> Cost:
        """The same totals but for rounding, without a line for each cause."""
        bundles: dict[Hashable, list[float]] = {}
        for family in sorted(chosen, reverse=True):
            bundles |= self._bundles[family]
        return self._price_amounts(_combined(bundles.values()))

    def _own_minutes(self, family: int) -> float:
        own = self._price_amounts(self._bundles[family][frozenset([family])])
        return _but_decoding(own) - self._price([]).total

    def _price_amounts(self, amounts: Sequence[float]) -> Cost:
        return self._price([Charge("", **dict(zip(_AMOUNTS, amounts, strict=True)))])  # type: ignore[arg-type]

    def _price(self, charges: Collection[Charge]) -> Cost:
        return price(charges, self._catalog.profile, self._catalog.competition.hidden_studies)


def _bundled(charges: Sequence[Charges]) -> list[dict[Hashable, list[float]]]:
    """Each family's charges, added up wherever the very same families share them."""
    payers: dict[Hashable, list[int]] = defaultdict(list)
    for family, own in enumerate(charges):
        for key in own:
            payers[key].append(family)
    bundles = []
    for own in charges:
        rows: dict[Hashable, list[Sequence[float]]] = defaultdict(list)
        for key, charge in own.items():
            rows[frozenset(payers[key])].append(_amounts(charge))
        bundles.append({shared_by: _combined(amounts) for shared_by, amounts in rows.items()})
    return bundles


@dataclass(frozen=True)
class Budget:
    prices: Prices
    cap: float
    trial: bool = False
    reserve: float = 0
    max_families: int | None = None
    max_groups: int | None = None

    def fits(self, chosen: Families) -> bool:
        return not self.overruns(chosen)

    def beside(self, chosen: Families, others: Iterable[int]) -> Iterator[int]:
        """Those of `others` that would each fit as well. Most are plainly too dear, and are never priced."""
        room = math.inf
        if chosen:
            cost = self._reserved(self.prices.quick(chosen))
            room = cost.headroom(self.cap, self._limit) + cost.total - _but_decoding(cost) + _ROUNDING
        return (f for f in others if self.prices.own_minutes[f] <= room and self.fits(chosen | {f}))

    def overruns(self, chosen: Families) -> list[str]:
        counts = [
            f"it is {excess} over --max-{what}" for what, excess in self._excess(chosen).items() if excess
        ]
        if counts:
            return counts
        cost = self._reserved(self.prices.quick(chosen))
        if abs(cost.headroom(self.cap, self._limit)) < _ROUNDING:
            cost = self._reserved(self.prices.exact(chosen))
        return [*cost.time_overruns(self.cap, self._limit), *cost.memory_overruns()]

    def strain(self, chosen: Families) -> float:
        """How far over it is, roughly in families. This only guides the search; `fits` decides."""
        cost = self._reserved(self.prices.quick(chosen))
        minutes = max(-cost.headroom(self.cap, self._limit), 0) / self.cap
        memory = (cost.host_gib + cost.gpu_gib) / cost.profile.host_gib.value if cost.memory_overruns() else 0
        return 5 * (minutes + memory) + sum(self._excess(chosen).values())

    def is_trial(self, chosen: Families) -> bool:
        """Whether it may not finish within the competition's limit."""
        limit = self.prices.limit
        return bool(self._reserved(self.prices.exact(chosen)).time_overruns(limit, limit))

    @property
    def _limit(self) -> float:
        return math.inf if self.trial else self.prices.limit

    def _excess(self, chosen: Families) -> dict[str, int]:
        groups = len({self.prices.groups[family] for family in chosen}) if self.max_groups else 0
        return {
            "families": max(len(chosen) - (self.max_families or len(chosen)), 0),
            "groups": max(groups - (self.max_groups or 0), 0),
        }

    def _reserved(self, cost: Cost) -> Cost:
        if not self.reserve:
            return cost
        return replace(cost, lines=(*cost.lines, Line("gpu", "(reserve)", self.reserve, measured=False)))
