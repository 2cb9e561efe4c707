"""No test can reach kaggle.com or a real account. Nothing here is sent beyond the guard's own server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kneec.base.errors import CheckError
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.kernels import find_version
from tests.support.kaggle_guard import REFUSAL, without_account


def test_without_a_stand_in_there_is_no_account_and_requests_are_refused():
    assert os.environ["KAGGLE_API_ENVIRONMENT"] == "LOCALHOST"
    assert os.environ["HTTP_PROXY"].startswith("http://127.0.0.1:")
    kaggle = Kaggle()
    with pytest.raises(CheckError, match="no valid Kaggle credentials"):
        kaggle.user  # noqa: B018
    with pytest.raises(CheckError, match=REFUSAL):
        find_version(kaggle, "someone/something")


@pytest.mark.parametrize(
    "given",
    [None, {}, {"KAGGLE_API_ENVIRONMENT": "PROD", "no_proxy": "*", "HTTP_PROXY": "", "OTHER": "kept"}],
)
def test_a_child_process_is_guarded_whatever_variables_it_is_given(given):
    report = "import json, os; print(json.dumps(dict(os.environ)))"
    seen = json.loads(subprocess.check_output([sys.executable, "-S", "-c", report], env=given))
    assert seen["KAGGLE_API_ENVIRONMENT"] == "LOCALHOST" and "no_proxy" not in seen
    assert (seen["HTTP_PROXY"], seen["HOME"]) == (os.environ["HTTP_PROXY"], os.environ["HOME"])
    assert seen.get("OTHER") == (given or {}).get("OTHER")
    assert Path(seen["HOME"]).name.startswith("home-")


def test_credentials_are_dropped_and_hugging_face_keeps_its_cache_and_proxy():
    developer = {"KAGGLE_API_TOKEN": "a", "KAGGLE_CONFIG_DIR": "b", "XDG_CONFIG_HOME": "c"}
    kept = without_account({**developer, "XDG_CACHE_HOME": "cache", "HTTPS_PROXY": "d"})
    assert not kept.keys() & developer.keys()
    assert (Path(kept["HF_HOME"]), kept["HTTPS_PROXY"]) == (Path("cache/huggingface"), "d")


def test_looking_up_a_kaggle_host_is_refused():
    # Only the interpreter's audit event is raised; no name is looked up.
    sys.audit("socket.getaddrinfo", "huggingface.co", 443, 0, 0, 0)
    with pytest.raises(RuntimeError, match="may not contact"):
        sys.audit("socket.getaddrinfo", "api.kaggle.com", 443, 0, 0, 0)
