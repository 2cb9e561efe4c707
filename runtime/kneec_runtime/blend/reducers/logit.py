"""The `logit` reducer: the sigmoid of the weighted mean of logits."""

import numpy as np

from kneec_runtime.blend.reducers import Scores

MARGIN = 1e-7


def transform(scores: Scores) -> Scores:
    clipped = np.clip(scores, MARGIN, 1 - MARGIN)
    return np.log(clipped / (1 - clipped))


def restore(mean: Scores) -> Scores:
    scores: Scores = 1 / (1 + np.exp(-mean))
    return scores
