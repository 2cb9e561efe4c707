"""What a run concludes from the hashes of weights that were never locked."""

from unittest.mock import Mock

import pytest

from kneec_runtime.engine.messages import LaneStartup
from kneec_runtime.engine.recorder import ReceiptRecorder, new_receipt
from kneec_runtime.errors import RunError
from kneec_runtime.plan.repeats import refuse_repeated_members
from tests.models import small
from tests.models.small import family, part


def ready(plan, *hashes):
    files = {m.name: {m.checkpoint.file: sha256} for m, sha256 in zip(plan.members, hashes, strict=True)}
    return LaneStartup("cpu", "fp32", files, {}, {}, {}, 0)


def started(plan, *hashes):
    recorder = ReceiptRecorder(new_receipt(plan), Mock(devices=["cpu"], cores=1, lane_threads=1), 1)
    recorder.lanes_ready([ready(plan, *hashes)])
    refuse_repeated_members(plan, recorder.receipt.members)
    return recorder


@pytest.mark.parametrize(
    "families", [[family(parts=[part("a.pt"), part("b.pt")])], [family(), family(name="copy", route="eager")]]
)
def test_identical_files_under_two_names_are_refused(families):
    started(small.plan(*families), "one", "two")
    with pytest.raises(RunError, match=r"net/0 and (net/1|copy/0) are the same calculation"):
        started(small.plan(*families), "one", "one")


@pytest.mark.parametrize(
    "change", [{"view": "mirrored"}, {"windows": 3}, {"parts": [part("a.pt", key="ema")]}]
)
def test_one_file_may_serve_different_calculations(change):
    assert (
        len(started(small.plan(family(), family(name="other", **change)), "one", "one").receipt.members) == 2
    )


def test_a_replacement_lane_must_load_the_first_lanes_files():
    recorder = started(plan := small.plan(family()), "before")
    recorder.check_files(ready(plan, "before"))
    with pytest.raises(RunError, match="the files of net/0 changed"):
        recorder.check_files(ready(plan, "after"))
