"""Chooses the studies of a `verify` run, with as many left knees as right ones where the data allow."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.side import is_right_knee
from kneec_runtime.inputs.study import Study
from kneec_runtime.inputs.tables import StudyRef, list_studies
from kneec_runtime.plan import Plan
from kneec_runtime.plan.receipt import Side


def choose_studies(data: Path, plan: Plan) -> tuple[list[StudyRef], dict[str, Side]]:
    """Returns the studies for a `verify` run and the side of each, skipping candidates that the data lack."""
    listed: dict[str, StudyRef] = {}
    for split in ("test", "train"):
        with suppress(RunError):  # A folder may hold only one split.
            listed |= {study.uid: study for study in list_studies(data, plan.competition, split)}
    sides: dict[str, Side] = {}
    with ThreadPoolExecutor() as pool:

        @cache
        def side_of(uid: str) -> Side:
            return "right" if is_right_knee(Study(StudyReadState(pool), listed[uid])) else "left"

        for sample in plan.task.samples:
            unused = [uid for uid in sample.candidates if uid in listed and listed[uid].folder.is_dir()]
            for _ in range(min(sample.count, len(unused))):
                counts = Counter(sides.values())
                rarer = "right" if counts["right"] < counts["left"] else "left"
                chosen = next((uid for uid in unused if side_of(uid) == rarer), unused[0])
                unused.remove(chosen)
                sides[chosen] = side_of(chosen)
    if not sides:
        example = plan.task.samples[0].candidates[0]
        raise RunError(f"the competition's data have none of the studies to verify, such as {example}")
    return [listed[uid] for uid in sides], sides
