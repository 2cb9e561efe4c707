"""Scores specs, families and files side by side, on the studies that they all share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kneec.base.errors import InputError
from kneec.oof.bank.bank import Bank
from kneec.oof.scoring.bootstrap import RESAMPLES, Interval, paired_contrast
from kneec.oof.scoring.contributions import Contribution, contributions
from kneec.oof.scoring.ensembles import Ensemble
from kneec.oof.scoring.measures import Basis, Score, basis_of, measure
from kneec.oof.scoring.plausibility import implausible_tables
from kneec.oof.scoring.sums import parse_sum
from kneec.oof.scoring.targets import EnsembleResolver, first_spec
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec


@dataclass(frozen=True)
class Scored:
    """The score of one spec, family or file, with the contribution of each family in it."""

    name: str
    score: Score
    fitted: bool
    """Whether it was selected on these same studies, which makes its score optimistic."""
    families: list[Contribution]
    unmeasured: tuple[str, ...]
    """The spec's settings that stored tables cannot show, and that its score therefore leaves out."""
    own_findings: tuple[str, ...] = ()
    """The findings that it is scored on, if it does not predict them all."""


@dataclass(frozen=True)
class Contrasted:
    """The value and the bootstrap interval of one `--contrast` expression, overall and for each finding."""

    sum: str
    interval: Interval
    findings: dict[str, Interval]


@dataclass(frozen=True)
class Scorecard:
    """Everything that `kneec score` reports."""

    basis: Basis
    specs: list[Scored]
    contrasts: list[Contrasted]
    against: str | None
    fold: int | None
    notes: list[str]


def score(
    *targets: Path | str,
    catalog: Path | str | None = None,
    references: Sequence[str] = (),
    fold: int | None = None,
    against: Path | str | None = None,
    contrasts: Sequence[str] = (),
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Scorecard:
    """Scores each target (a spec, a family or a file of predictions) on the studies that they all share.

    Labels and folds come from `catalog`, which defaults to the first spec's.
    """
    typed = list(map(str, targets))
    if catalog:
        known = EnsembleResolver(load_catalog(catalog))
    elif spec := first_spec(typed, against, contrasts):
        known = EnsembleResolver(load_spec(spec).catalog)
    else:
        raise InputError("the labels come from a catalog, and no spec names one", help="name the catalog")
    sums = {
        text: [(k, known.resolve(name)) for k, name in parse_sum(text, known.knows)] for text in contrasts
    }
    named = [*map(known.resolve, typed), *(ensemble for terms in sums.values() for _, ensemble in terms)]
    if not (ensembles := list(dict.fromkeys(named))):
        raise InputError("nothing to score", help="name a spec, a family or a file of predictions")
    other = known.resolve(str(against)) if against else None
    others = list(other.tables.values()) if other else []
    tables = [*(table for each in ensembles for table in each.tables.values()), *others]
    bank = known.store.with_all_references(known.store.bank(tables, references, fold))
    basis = basis_of(bank)
    specs = [
        Scored(
            e.name,
            measure(e.scores(bank), bank),
            e.was_selected_here(),
            contributions(e, bank, other),
            e.unmeasured,
            e.own_findings(bank.findings),
        )
        for e in ensembles
    ]
    contrasted = [_contrasted(text, terms, bank, resamples, seed) for text, terms in sums.items()]
    notes = [*known.notes, *implausible_tables({table.name: table for table in tables}, bank)]
    return Scorecard(basis, specs, contrasted, other.name if other else None, fold, notes)


def _contrasted(
    text: str, terms: Sequence[tuple[float, Ensemble]], bank: Bank, resamples: int, seed: int
) -> Contrasted:
    arms = [(coefficient, ensemble.scores(bank)) for coefficient, ensemble in terms]
    settings = [set(ensemble.unmeasured) for _, ensemble in terms]
    differing = sorted(set.union(*settings) - set.intersection(*settings))
    if differing and not np.nan_to_num(sum(coefficient * scores for coefficient, scores in arms)).any():
        raise InputError(
            f"the terms of {text.strip()!r} differ only in {' and '.join(differing)}, "
            "which the OOF tables cannot show",
            help="`kneec run --oof` stores a built-in family's predictions at every window count",
        )
    contrast = paired_contrast(arms, bank.primary_labels, resamples, seed)
    findings = {f: each for f, each in zip(bank.findings, contrast.findings, strict=True) if each}
    if not findings:
        raise InputError(f"the terms of {text.strip()!r} share no finding that can be scored")
    return Contrasted(text.strip(), contrast.primary, findings)
