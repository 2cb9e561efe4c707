"""Computes the rank correlations between the families' OOF predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.bank import Bank
from kneec.oof.bank.tables import PredictionTable
from kneec.oof.scoring.auc import mean_defined, primary_score
from kneec.oof.scoring.contributions import standard_ranks
from kneec.oof.scoring.measures import nan_to_none


@dataclass(frozen=True)
class Correlations:
    """The correlation matrix of the families, ordered so that similar families are next to each other."""

    families: list[str]
    standalone: list[float]
    matrix: NDArray[np.float64]
    """The Spearman correlations, averaged over findings. NaN for a family whose predictions are constant."""

    def cells(self, row: int) -> list[tuple[float | None, float]]:
        """Returns each correlation in a row, with the shade of its cell.

        Shades run from 0 for the least similar pair to 1 for the most similar.
        """
        pairs = self.matrix[~np.eye(len(self.matrix), dtype=bool) & ~np.isnan(self.matrix)]
        ends = np.percentile(pairs, [2, 100]) if pairs.size else np.array([0, 1])
        shades = np.nan_to_num(np.interp(self.matrix[row], ends, [0.05, 1]))
        return list(zip(map(nan_to_none, self.matrix[row]), shades.tolist(), strict=True))


def correlations(tables: Mapping[str, PredictionTable], bank: Bank) -> Correlations:
    """Computes the correlations and the standalone scores of these families on the bank's studies."""
    each_finding = []
    for finding in range(len(bank.findings)):
        ranks = standard_ranks(np.stack([t.values[bank.rows[t], finding] for t in tables.values()], axis=1))
        each_finding.append(ranks.T @ ranks)
    matrix = mean_defined(np.array(each_finding))
    order, names = _clustered(np.nan_to_num(matrix)), list(tables)
    standalone = [primary_score(bank.values(tables[names[place]]), bank.primary_labels) for place in order]
    return Correlations([names[place] for place in order], standalone, matrix[np.ix_(order, order)])


def _clustered(matrix: NDArray[np.float64]) -> list[int]:
    """Returns the order of the leaves in an average-linkage clustering of the matrix."""
    clusters, alike = [[place] for place in range(len(matrix))], matrix.copy()
    np.fill_diagonal(alike, -np.inf)
    for _ in range(len(matrix) - 1):
        kept, merged = sorted(divmod(int(alike.argmax()), len(matrix)))
        sizes = [len(clusters[kept]), len(clusters[merged])]
        alike[kept] = alike[:, kept] = np.average(alike[[kept, merged]], axis=0, weights=sizes)
        alike[merged] = alike[:, merged] = -np.inf
        clusters[kept] += clusters[merged]
    return clusters[0]
