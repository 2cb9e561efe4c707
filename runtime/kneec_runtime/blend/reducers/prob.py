"""The `prob` reducer: the weighted mean of probabilities."""

from kneec_runtime.blend.reducers import Scores


def transform(scores: Scores) -> Scores:
    return scores


def restore(mean: Scores) -> Scores:
    return mean
