"""Works out from a run's own files which members its submission was blended from."""

import csv
import io
from pathlib import Path

import numpy as np

from kneec_runtime.blend import member_influence, submission_scores
from kneec_runtime.errors import RunError
from kneec_runtime.plan import Plan


def verified_contributors(plan: Plan, archive: Path, submission: bytes | None) -> dict[str, list[str]]:
    """For each finding, the members that have predictions in `archive` and that move its blend.

    Raises RunError unless the submission, if there is one, is the blend of all the planned members.
    """
    with np.load(archive) as saved:
        studies, members, predictions = (saved[key] for key in ("studies", "members", "predictions"))
    counted = member_influence(plan) & np.isfinite(predictions).any(axis=1)
    findings = plan.competition.findings
    contributors = {finding: members[counted[:, column]].tolist() for column, finding in enumerate(findings)}
    if submission is None:
        return contributors

    _, *rows = csv.reader(io.StringIO(submission.decode(), newline=""))
    if [row[0] for row in rows] != studies.tolist():
        raise RunError(f"the submission does not have the studies of {archive.name}")
    written = np.array([row[1:] for row in rows], float)
    differs = ~np.isclose(written, submission_scores(plan, predictions), rtol=0, atol=1e-12)
    if differs.any():
        study, column = np.argwhere(differs)[0]
        raise RunError(
            f"the submission is not the blend of {archive.name}: "
            f"they differ in {findings[column]} of study {studies[study]}"
        )
    for finding, planned in plan.member_shares().items():
        if wrong := sorted(planned.keys() ^ set(contributors[finding])):
            raise RunError(f"the blend of {finding} does not count {', '.join(wrong)} as the plan does")
    return contributors
