"""Says how much of a price is measured, published or estimated."""

from collections.abc import Iterable, Mapping
from typing import get_args

from kneec.spec.profile_schema import CostBasis

BASES: tuple[CostBasis, ...] = get_args(CostBasis)
BasisShares = Mapping[CostBasis, float]


def least_reliable(bases: Iterable[CostBasis]) -> CostBasis:
    """The basis of a figure that is made of figures with these bases."""
    return max(bases, key=BASES.index)


def basis_shares(parts: Iterable[tuple[float, CostBasis]]) -> BasisShares:
    """The share of the summed amounts that has each basis. All are zero if the sum is."""
    sums = dict.fromkeys(BASES, 0.0)
    for amount, basis in parts:
        sums[basis] += amount
    total = sum(sums.values())
    return {basis: amount and amount / total for basis, amount in sums.items()}


def limited_to(best: CostBasis, shares: BasisShares) -> BasisShares:
    """The shares of a figure once it is multiplied by a factor whose basis is `best`."""
    return basis_shares((share, least_reliable([basis, best])) for basis, share in shares.items())


def describe_basis(shares: BasisShares) -> str:
    """For example "measured", "estimated" or "97% published". What it does not name is estimated."""
    phrases = []
    for basis in BASES[:-1]:
        if shares[basis] == 1:
            return basis
        if percent := min(round(100 * shares[basis]), 99):
            phrases.append(f"{percent}% {basis}")
    return ", ".join(phrases) or "estimated"
