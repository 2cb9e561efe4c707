"""Generates synthetic OOF tables and labels, with partly correlated errors so that blending helps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import SYNTHETIC
from kneec_runtime.blend import reducer
from kneec_runtime.plan import Competition

REFERENCES = ("gpt", "opus")
_FORMAT = "1"


def synthetic_bank(
    competition: Competition,
    families: Sequence[str],
    *,
    studies: int = 600,
    folds: int = 5,
    references: Sequence[str] = REFERENCES,
    signal: float = 1.0,
    seed: int = 0,
) -> Iterator[tuple[str, str]]:
    """Yields the name and text of `folds.csv`, each `labels/REFERENCE.csv` and each `oof/FAMILY.csv`.

    With a `signal` of 0, the predictions are independent of the labels.
    """
    random = np.random.default_rng(seed)
    shape = (studies, len(competition.findings))
    ids = [f"synthetic-{study:06d}" for study in range(studies)]
    fold_of = random.permutation(studies) % folds

    def table(header: Sequence[str], cells: NDArray[Any], formats: Iterable[str]) -> str:
        row = ",".join(["%s", *formats, _FORMAT])
        names = (name.replace('"', '""') for name in (competition.columns.study, *header, SYNTHETIC))
        lines = (row % (study, *values) for study, values in zip(ids, cells.tolist(), strict=True))
        return "\n".join([",".join(f'"{n}"' if "," in n or '"' in n else n for n in names), *lines, ""])

    yield "folds.csv", table(["fold"], fold_of[:, None], ["%d"])
    sigmoid = reducer("logit").restore
    severity = random.normal(size=shape)
    threshold = random.uniform(0.2, 1.3, shape[1])
    for name in references:
        labels = sigmoid(8 * (severity + 0.3 * random.normal(size=shape) - threshold))
        labels[random.random(shape) < 0.05] = 0.5
        yield f"labels/{name}.csv", table(competition.findings, labels, ["%.2f"] * shape[1])

    shared_error = random.normal(size=shape)
    kinds = random.normal(size=(min(len(families) // 2 + 1, 8), *shape))
    for index, name in enumerate(families):
        own_error = random.uniform(0.35, 0.9) * random.lognormal(0, 0.2, shape[1]) * random.normal(size=shape)
        error = 0.5 * shared_error + 0.35 * kinds[index % len(kinds)] + own_error
        offsets = random.normal(0, 0.05, (folds, shape[1]))[fold_of]
        scores = sigmoid(random.uniform(1.1, 1.7) * (signal * severity + error + offsets - 1.5 * threshold))
        cells = np.column_stack([scores, fold_of])
        yield f"oof/{name}.csv", table([*competition.findings, "fold"], cells, [*["%.6f"] * shape[1], "%d"])
