"""The tutorial in a short form, both today's and the released one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kneec.ledger import read_ledger

ROOT = Path(__file__).parents[2]
TODAY, RELEASED = ROOT / "examples", ROOT / "tests/released/v0_1_0/examples"


def is_released_tutorial_with_verify_added():
    """`verify` changes no input of a later step, so one run then serves for both tutorials."""
    for path in (path for path in RELEASED.glob("*/*.*") if path.suffix != ".md"):
        today = (TODAY / path.relative_to(RELEASED)).read_bytes()
        if re.sub(rb'\nstep "[^\n]*"\nkneec verify [^\n]*\n', b"", today) != path.read_bytes():
            return False
    return True


@pytest.mark.parametrize(
    "examples", [TODAY] if is_released_tutorial_with_verify_added() else [TODAY, RELEASED]
)
def test_the_submission_finds_the_planted_findings(examples, tmp_path):
    project = tmp_path / "mon équipe"
    settings = {"STUDIES": "60", "EPOCHS": "8", "KNEEC_DEVICES": "cpu", "PYTHONPATH": str(ROOT)}
    settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", examples / "tutorial/week.sh", project]
    week = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert week.returncode == 0, week.stderr
    assert "follows from adding resnet" in week.stdout
    assert ("Verified: resnet, teammate." in week.stdout) == (examples == TODAY)
    (entry,) = read_ledger(project / "tutorial/ledger.jsonl")
    assert (entry.outcome, entry.public_score > 0.9) == ("scored", True)
    assert "teammate" in (project / "report.html").read_text(encoding="utf-8")
