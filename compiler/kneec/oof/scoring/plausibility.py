"""Points out families that score too well for held-out predictions."""

from collections.abc import Mapping

from kneec.oof.bank.bank import Bank
from kneec.oof.bank.tables import PredictionTable
from kneec.oof.scoring.auc import auc_table, primary_of

_SUSPECT_ABOVE = 0.9
_SUSPECT_ERROR_RATIO = 0.4
"""A family is suspect if its error (1 - AUC) is below this share of the next family's."""


def implausible_tables(tables: Mapping[str, PredictionTable], bank: Bank) -> list[str]:
    """Returns a warning for each table that scores so well that it may hold in-sample predictions or labels.

    A specialist is compared on its own findings, with the families that predict them too.
    """
    aucs = {name: auc_table(bank.values(table), bank.primary_labels) for name, table in tables.items()}
    notes = []
    for covers in dict.fromkeys(tuple(table.covers) for table in tables.values()):
        rivals = [name for name, table in tables.items() if table.covers[list(covers)].all()]
        scores = {name: float(primary_of(aucs[name][:, list(covers)])) for name in rivals}
        notes += [note for name, note in _suspects(scores).items() if tuple(tables[name].covers) == covers]
    return notes


def _suspects(standalone: Mapping[str, float]) -> dict[str, str]:
    """Returns a warning for each of the top few families, if they score far above all the others."""
    ranked = sorted(standalone, key=lambda name: -standalone[name])
    for count in range(1, len(ranked) // 2 + 1):
        last, runner_up = standalone[ranked[count - 1]], standalone[ranked[count]]
        if last > _SUSPECT_ABOVE and 1 - last < _SUSPECT_ERROR_RATIO * (1 - runner_up):
            return {
                name: f"{name} is implausibly good: it scores {standalone[name]:.4f}, and the best of the "
                f"others, {ranked[count]}, only {runner_up:.4f}. "
                "Its table may hold in-sample predictions or labels."
                for name in ranked[:count]
            }
    return {}
