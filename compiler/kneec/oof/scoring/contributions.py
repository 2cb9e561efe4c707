"""What each family does for an ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.bank import Bank
from kneec.oof.scoring.auc import mean_defined, primary_score
from kneec.oof.scoring.ensembles import RANK, Ensemble
from kneec.oof.scoring.measures import defined
from kneec.oof.scoring.pairs import mended_and_broken
from kneec.spec.rosters import blend_of, normalised
from kneec_runtime.blend import Scores, blend_held_out, reducer
from kneec_runtime.plan import ROOT, Blend, Term


@dataclass(frozen=True)
class Contribution:
    name: str
    standalone: float
    correlation: float | None
    """Spearman's, as a mean over findings."""
    leave_one_out: float | None = None
    """The primary score without it, less the score with it. None if it is the whole ensemble."""
    mends: float | None = None
    breaks: float | None = None
    """Positive-negative pairs, over all findings and primary references."""
    alone_in: tuple[str, ...] = ()
    """Findings that have no other source, where it therefore cannot be left out."""


def contributions(ensemble: Ensemble, bank: Bank, against: Ensemble | None = None) -> list[Contribution]:
    """A lone table is judged as a part of `against`: as it is there, or else as one more source."""
    host = ensemble
    if against and len(ensemble.tables) == 1:
        host = against.including(*ensemble.tables.values())
    blender = _Blender({name: bank.values(table) for name, table in host.tables.items()})
    labels, whole = bank.primary_labels, blender.scores(host.blends)
    score = primary_score(whole, labels)
    compared = standard_ranks(against.scores(bank)) if against else None
    found = []
    for name, table in ensemble.tables.items():
        own = bank.values(table)
        blends, has_rest = _without(host.blends, name)
        rest = np.where(has_rest, blender.scores(blends), whole)
        other = np.where(has_rest, standard_ranks(rest), np.nan) if compared is None else compared
        alone = (
            primary_score(own, labels),
            defined(float(mean_defined((standard_ranks(own) * other).sum(axis=0)))),
        )
        if not has_rest.any():
            found.append(Contribution(name, *alone))
            continue
        columns = np.flatnonzero((rest != whole).any(axis=0))
        pairs = [mended_and_broken(rest[:, c], whole[:, c], each[:, c]) for each in labels for c in columns]
        mends, breaks = np.reshape(pairs, (-1, 2)).sum(axis=0).tolist()
        alone_in = tuple(f for f, shared in zip(bank.findings, has_rest, strict=True) if not shared)
        found.append(Contribution(name, *alone, primary_score(rest, labels) - score, mends, breaks, alone_in))
    return found


def standard_ranks(scores: Scores) -> Scores:
    """Columns whose dot products are Spearman correlations. A constant column is NaN."""
    ranks = reducer(RANK).transform(scores)
    centred = np.where(np.ptp(ranks, axis=0) > 0, ranks - ranks.mean(axis=0), np.nan)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))


def _without(blends: tuple[Blend, ...], family: str) -> tuple[tuple[Blend, ...], NDArray[np.bool_]]:
    """The tree with the family's weight given to its siblings, and the findings that it still serves."""
    findings = range(len(blends[-1].terms[0].weights))
    emptied = {family: [True for _ in findings]}
    shared_out = cache(lambda weights: normalised(dict(weights)))
    kept = []
    for blend in blends:
        columns = [
            shared_out(
                tuple(
                    (t.source, t.weights[f])
                    for t in blend.terms
                    if not (t.source in emptied and emptied[t.source][f])
                )
            )
            for f in findings
        ]
        emptied[blend.name] = [not column for column in columns]
        kept.append(blend_of(columns, blend.reducer, blend.name) if any(columns) else blend)
    return tuple(kept), ~np.array(emptied[ROOT])


class _Blender:
    """Ranks each family once for all the trees that it is given: a rank blend is the plain mean of ranks."""

    def __init__(self, values: Mapping[str, Scores]) -> None:
        self._values = dict(values)

    def scores(self, blends: tuple[Blend, ...]) -> Scores:
        return blend_held_out(tuple(map(self._ranked, blends)), self._values)

    def _ranked(self, blend: Blend) -> Blend:
        if blend.reducer != RANK or not all(term.source in self._values for term in blend.terms):
            return blend
        terms = tuple(Term(source=f"{term.source}\0ranks", weights=term.weights) for term in blend.terms)
        for term, ranked in zip(blend.terms, terms, strict=True):
            if ranked.source not in self._values:
                self._values[ranked.source] = reducer(RANK).transform(self._values[term.source])
        return blend.model_copy(update={"reducer": "prob", "terms": terms})
