"""A push replaces only a kernel that kneec wrote."""

import json

import pytest

from tests.kaggle.project import KERNEL, SPEC
from tests.support.kaggle_server.wire import refuse

RELEASED_HEADER = "# A Kaggle kernel written by kneec. To change it, edit its spec and build again.\n#\n"
OWN_SCRIPTS = [
    "",
    "from kneec_runtime.training import StudyCache",
    f"train()\n{RELEASED_HEADER}",
    json.dumps({"cells": [{"cell_type": "code", "source": RELEASED_HEADER}]}),
]


@pytest.fixture(autouse=True)
def paused(server):
    server.kernels.is_paused = True


@pytest.mark.parametrize("script", OWN_SCRIPTS)
def test_the_users_own_notebook_is_kept_unless_forced(server, kneec, script):
    server.kernels.add_kernel(KERNEL, {}, script=script)
    assert "kneec did not write it" in kneec(f"push {SPEC}", 2).stderr
    assert not server.received("SaveKernel") and not server.received("Upload")
    assert "as version 2" in kneec(f"push {SPEC} --force").stderr


def test_a_kernel_that_the_first_release_wrote_is_replaced(server, kneec):
    server.kernels.add_kernel(KERNEL, {}, script=RELEASED_HEADER + "PLAN = ''")
    assert "as version 2" in kneec(f"push {SPEC}").stderr


@pytest.mark.parametrize(
    "denied",
    [
        {"GetKernel": 1},
        {"GetKernel": 5},
        {"GetKernel": 99},
        {"GetKernel": 99, "ListKernels": 99},
    ],
    ids=str,
)
def test_a_403_is_not_taken_for_a_free_name(server, kneec, denied):
    server.kernels.add_kernel(KERNEL, {}, script="train()")
    for name, times in denied.items():
        server.inject(name, *[refuse(403)] * times)
    assert kneec(f"push {SPEC}", None).exit_code
    assert not server.received("SaveKernel")


def test_a_notebook_that_is_saved_during_the_upload_is_kept(server, kneec):
    def save_notebook(request, act):
        server.kernels.add_kernel(KERNEL, {}, script="train()")
        return act()

    server.inject("CreateDataset", save_notebook)
    assert "kneec did not write it" in kneec(f"push {SPEC}", 2).stderr
    assert not server.received("SaveKernel")
