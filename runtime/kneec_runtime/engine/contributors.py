"""Checks, from a run's output files, that the submission is the blend of exactly the planned members."""

from pathlib import Path

import numpy as np

from kneec_runtime.blend import member_influence, submission_scores
from kneec_runtime.errors import RunError
from kneec_runtime.plan import Plan
from kneec_runtime.tables.csv_file import parse_csv


def verified_contributors(plan: Plan, archive: Path, submission: bytes | None) -> dict[str, list[str]]:
    """Maps each finding to the members that have predictions in `archive` and that affect its blend.

    Raises RunError if there is a submission and it is not the blend of all the planned members.
    """
    with np.load(archive) as saved:
        studies, members, predictions = (saved[key] for key in ("studies", "members", "predictions"))
    counted = member_influence(plan) & np.isfinite(predictions).any(axis=1)
    findings = plan.competition.findings
    contributors = {finding: members[counted[:, column]].tolist() for column, finding in enumerate(findings)}
    if submission is None:
        return contributors

    table = parse_csv(submission, "the submission", [plan.competition.columns.study, *findings])
    if table.texts(0) != studies.tolist():
        raise RunError(f"the submission does not list the same studies as {archive.name}")
    written = np.array(table.columns[1:], float).T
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
