"""The tutorial, in a short form."""

import os
import subprocess
import sys
from pathlib import Path

from kneec.ledger import read_ledger

WEEK = Path(__file__).parents[2] / "examples/tutorial/week.sh"


def test_the_submission_finds_the_planted_findings(tmp_path):
    project = tmp_path / "mon équipe"
    settings = {"STUDIES": "60", "EPOCHS": "8", "KNEEC_DEVICES": "cpu"}
    settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    week = subprocess.run(["bash", WEEK, project], env=os.environ | settings, capture_output=True, text=True)
    assert week.returncode == 0, week.stderr
    assert "follows from adding resnet" in week.stdout
    (entry,) = read_ledger(project / "tutorial/ledger.jsonl")
    assert (entry.outcome, entry.public_score > 0.9) == ("scored", True)
    assert "teammate" in (project / "report.html").read_text(encoding="utf-8")
