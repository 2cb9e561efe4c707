"""Builds the run's output files, and writes each one atomically."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kneec_runtime.blend import Scores
from kneec_runtime.engine.results import RunResults
from kneec_runtime.plan import Family


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_keeping_earlier(path: Path, content: bytes) -> Path | None:
    """Writes a file. If a different file is already there, renames it first and returns its new path."""
    kept = None
    if path.exists() and path.read_bytes() != content:
        names = (path.with_suffix(f".earlier-{number}{path.suffix}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
    write_atomically(path, content)
    return kept


def members_archive(results: RunResults) -> bytes:
    """Returns the contents of `members.npz`, which holds every member's predictions."""
    archive = io.BytesIO()
    np.savez(
        archive,
        format=1,
        studies=np.array(results.studies),
        members=np.array(results.members),
        findings=np.array(results.plan.competition.findings),
        predictions=results.predictions,
    )
    return archive.getvalue()


def submission_table(results: RunResults, scores: Scores) -> bytes:
    competition = results.plan.competition
    rows = ([uid, *row] for uid, row in zip(results.studies, scores.tolist(), strict=True))
    return _csv([competition.columns.study, *competition.findings], rows)


def oof_table(results: RunResults, family: Family) -> bytes:
    """Returns a family's OOF table as CSV, averaging the members that held out the same study."""
    competition, values = results.plan.competition, results.of_family(family).astype(np.float64)
    rows = (
        [uid, *np.nanmean(values[:, column], axis=0).tolist(), results.folds[uid]]
        for column, uid in enumerate(results.studies)
        if not np.isnan(values[:, column]).all()
    )
    return _csv([competition.columns.study, *results.plan.findings_of(family), "fold"], rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()
