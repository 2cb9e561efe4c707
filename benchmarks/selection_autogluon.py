"""AutoGluon's side of `benchmarks.selection`, which runs it in an interpreter that has `autogluon.core`.

Fits 25 steps for each finding and reference, once without each fold and once on all studies. Only the
fits are timed, in memory: no import and no reading is counted against it.
"""

import sys
import time

import numpy as np
from autogluon.core import __version__
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

STEPS = 25


def main(source, target):
    with np.load(source) as bank:
        values, labels, folds = bank["values"], bank["labels"], bank["folds"]
    findings, families, studies = values.shape
    held_out = np.zeros((len(labels), studies, findings))
    seconds = dict.fromkeys([*np.unique(folds).tolist(), None], 0.0)
    for fold in seconds:
        for reference, finding in np.ndindex(len(labels), findings):
            rows = (folds != fold) & (labels[reference, :, finding] >= 0)
            predictions = list(np.ascontiguousarray(values[finding][:, rows]))
            selection = EnsembleSelection(STEPS, "binary", get_metric("roc_auc", "binary"))
            start = time.perf_counter()
            selection.fit(predictions, labels[reference, rows, finding])
            seconds[fold] += time.perf_counter() - start
            held_out[reference, folds == fold, finding] = (
                selection.weights_ @ values[finding][:, folds == fold]
            )
    np.savez(
        target,
        held_out=held_out,
        seconds=sum(seconds.values()),
        candidate_seconds=seconds[None] / (len(labels) * findings * STEPS * families),
        version=__version__,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
