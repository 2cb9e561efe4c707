"""The stand-in, started by itself."""

import subprocess
import sys

import pytest

from tests.kaggle.project import SPEC


def test_it_prints_the_settings_that_lead_a_shell_to_it(server, phantoms, pytestconfig):
    command = [sys.executable, "-m", "tests.support.kaggle_server", "--data", phantoms]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as alone:
        try:
            settings = alone.stdout.readline() + alone.stdout.readline()
            assert "KAGGLE_API_ENVIRONMENT=LOCALHOST" in settings
            shell = ["sh", "-c", f'{settings}"$0" -m kneec push {SPEC}', sys.executable]
            result = subprocess.run(shell, capture_output=True, text=True)
        finally:
            alone.terminate()
    assert "first v1: running" in result.stdout, result.stderr
    assert alone.returncode == 0 and server.requests == []


def test_it_scores_only_a_row_for_each_hidden_study(competition_data):
    assert competition_data.score((competition_data.hidden / "sample_submission.csv").read_bytes()) == 0.5
    with pytest.raises(ValueError, match="one row for each"):
        competition_data.score((competition_data.visible / "sample_submission.csv").read_bytes())
