"""Turns all the members' predictions, as stored in `members.npz`, into the submitted scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.blend.reducers import Scores
from kneec_runtime.blend.tree import blend_members
from kneec_runtime.plan import Plan


def submission_scores(plan: Plan, predictions: NDArray[np.floating[Any]]) -> Scores:
    """Blends predictions [member, study, finding], ordered as `plan.members`, into [study, finding].

    A failed study is NaN for every member. It is left out of the ranking and gets each finding's median.
    """
    predicted = ~np.isnan(predictions).all(axis=(0, 2))
    borders = np.cumsum([len(family.members) for family in plan.families])[:-1]
    families = zip(plan.families, np.split(predictions[:, predicted], borders), strict=True)
    scores = blend_members(plan.blends, {family.name: values for family, values in families})
    table = np.tile(np.median(scores, axis=0), (len(predicted), 1))
    table[predicted] = scores
    return table


def member_coverage(plan: Plan) -> NDArray[np.bool_]:
    """Returns a [member, finding] mask of the findings that each member predicts."""
    findings = plan.competition.findings
    return np.array([np.isin(findings, plan.findings_of(f)) for f in plan.families for _ in f.members])


def member_influence(plan: Plan) -> NDArray[np.bool_]:
    """Returns a [member, finding] mask of where a member's prediction really changes the blended score."""
    count = len(plan.members)
    # Study i raises only member i's prediction. The last study raises none, and is the baseline.
    probe = np.full((count, count + 1, len(plan.competition.findings)), 0.25, np.float32)
    probe[range(count), range(count)] = 0.75
    scores = submission_scores(plan, probe)
    return np.asarray(np.abs(scores[:-1] - scores[-1]) > 0)
