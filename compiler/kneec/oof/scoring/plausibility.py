"""Points out families that score too well for held-out predictions."""

from collections.abc import Mapping

from kneec.oof.bank.bank import Bank
from kneec.oof.bank.tables import Predictions
from kneec.oof.scoring.auc import primary_score

_SUSPECT_ABOVE = 0.9
_SUSPECT_ERROR_RATIO = 0.4
"""Of the pairs that the next family gets wrong. Honest models of one task lie far closer together."""


def implausible_tables(tables: Mapping[str, Predictions], bank: Bank) -> list[str]:
    labels = bank.primary_labels
    return implausible_scores(
        {name: primary_score(bank.values(table), labels) for name, table in tables.items()}
    )


def implausible_scores(standalone: Mapping[str, float]) -> list[str]:
    """A note for each of the few best families, if a wide gap parts them from all the others."""
    ranked = sorted(standalone, key=lambda name: -standalone[name])
    for count in range(1, len(ranked) // 2 + 1):
        last, runner_up = standalone[ranked[count - 1]], standalone[ranked[count]]
        if last > _SUSPECT_ABOVE and 1 - last < _SUSPECT_ERROR_RATIO * (1 - runner_up):
            return [
                f"{name} is implausibly good: it scores {standalone[name]:.4f}, and the best of the others, "
                f"{ranked[count]}, only {runner_up:.4f}. Its table may hold in-sample predictions or labels."
                for name in ranked[:count]
            ]
    return []
