"""Blends the members' predictions. The kernel and OOF scoring share this code, which needs only numpy."""

from kneec_runtime.blend.reducers import Reducer, Scores, reducer
from kneec_runtime.blend.submission import member_coverage, member_influence, submission_scores
from kneec_runtime.blend.tree import blend_held_out, blend_members

__all__ = [
    "Reducer",
    "Scores",
    "blend_held_out",
    "blend_members",
    "member_coverage",
    "member_influence",
    "reducer",
    "submission_scores",
]
