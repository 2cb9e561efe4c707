"""Works out how much of a cost estimate rests on measured, published or estimated figures."""

from collections.abc import Iterable, Mapping
from typing import get_args

from kneec.spec.profile_schema import CostBasis

BASES: tuple[CostBasis, ...] = get_args(CostBasis)
BasisShares = Mapping[CostBasis, float]


def least_reliable(bases: Iterable[CostBasis]) -> CostBasis:
    """Returns the least reliable of these bases, which is the basis of any figure that combines them."""
    return max(bases, key=BASES.index)


def basis_shares(parts: Iterable[tuple[float, CostBasis]]) -> BasisShares:
    """Returns each basis's share of the summed amounts. Every share is zero if the sum is zero."""
    sums = dict.fromkeys(BASES, 0.0)
    for amount, basis in parts:
        sums[basis] += amount
    total = sum(sums.values())
    return {basis: amount and amount / total for basis, amount in sums.items()}


def limited_to(best: CostBasis, shares: BasisShares) -> BasisShares:
    """Returns the shares with every basis that is more reliable than `best` downgraded to `best`."""
    return basis_shares((share, least_reliable([basis, best])) for basis, share in shares.items())


def describe_basis(shares: BasisShares) -> str:
    """Describes the shares in words, such as "measured" or "97% published". A remainder is estimated."""
    phrases = []
    for basis in BASES[:-1]:
        if shares[basis] == 1:
            return basis
        if percent := min(round(100 * shares[basis]), 99):
            phrases.append(f"{percent}% {basis}")
    return ", ".join(phrases) or "estimated"
