"""The command's real output. After a wanted change, run with KNEEC_UPDATE_GOLDEN=1 and read git's diff."""

import os
from pathlib import Path

import pytest

from tests.diff.projects import PAIR, project
from tests.support.banks import run

GOLDEN = Path(__file__).parent / "golden"
TRIO = [*PAIR, "dino_base"]
PER_FINDING = {
    "Fracture": {"coupled64": 2, "dino_base": 1},
    "Baker's": ["dino_base"],
    "ACL": PAIR,
    "MCL": PAIR,
}
WEIGHTED = {
    finding: {"gated80": 4, "coupled64": index, "dino_base": index % 3}
    for index, finding in enumerate(["ACL", "MCL", "Medial Meniscus", "Medial OA", "Effusion", "Fracture"])
}
CASES = {
    "rank_to_prob": (project(reducer="rank"), project()),
    "family_in_existing_group": (project(cap=300), project(*PAIR, "coupled64_seed2", cap=300)),
    "family_in_new_group": (project(), project(*TRIO)),
    "ten_windows_to_nine": (project(*TRIO), project(*TRIO, windows={"dino_base": 9})),
    "flat_to_per_finding": (project(*TRIO), project(*TRIO, per_finding=PER_FINDING)),
    "weights_in_every_finding": (project(*TRIO), project(*TRIO, per_finding=WEIGHTED)),
}


@pytest.mark.parametrize(("form", "suffix"), [("text", "txt"), ("markdown", "md")])
@pytest.mark.parametrize("case", CASES)
def test_output(case, form, suffix, tmp_path):
    old, new = CASES[case]
    result = run("diff", old.write(tmp_path / "old"), new.write(tmp_path / "new"), "--format", form)
    assert (result.exit_code, result.stderr) == (0, "")
    golden = GOLDEN / f"{case}.{suffix}"
    if os.environ.get("KNEEC_UPDATE_GOLDEN"):
        golden.write_text(result.stdout, encoding="utf-8")
    assert result.stdout == golden.read_text(encoding="utf-8")
