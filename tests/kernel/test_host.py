"""How the kernel uses the host: the number of readers, waiting for the GPU, and the search for repeats."""

import ctypes
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from kneec.spec.spec import load_spec
from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.engine.results import RunResults
from kneec_runtime.errors import RunError
from kneec_runtime.models.cuda_wait import sleep_while_waiting
from kneec_runtime.models.windows import first_copies
from kneec_runtime.plan.host import reader_count

PAIR = load_spec(Path(__file__).parents[2] / "specs/pair_prob.yaml").plan()


@pytest.mark.parametrize(
    ("member_seconds", "cores", "readers"), [(1.6, 4, 1), (0.25, 4, 2), (0.01, 4, 4), (0.01, 64, 8)]
)
def test_lighter_models_get_more_readers(member_seconds, cores, readers):
    families = tuple(one.model_copy(update={"seconds_per_study": member_seconds}) for one in PAIR.families)
    assert reader_count(PAIR.model_copy(update={"families": families}), cores, lanes=2) == readers


@pytest.mark.parametrize("status", [0, 1])
def test_the_driver_is_asked_for_blocking_synchronisation(monkeypatch, status):
    def get_device(pointer, index):
        pointer._obj.value = 10 + index
        return 0

    set_flags = Mock(return_value=status)
    driver = Mock(cuInit=lambda _: 0, cuDeviceGet=get_device, cuDevicePrimaryCtxSetFlags_v2=set_flags)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver)
    assert sleep_while_waiting(1) is (status == 0)
    device, flags = set_flags.call_args.args
    assert (device.value, flags) == (11, 4)


def test_slices_that_differ_in_any_one_pixel_are_not_repeats():
    rng, side = np.random.default_rng(0), 130
    distinct = np.zeros((40, side * side), np.uint8)
    distinct[range(1, 40), rng.choice(side * side, 39, replace=False)] = 1
    order = rng.integers(40, size=120).tolist()
    found = first_copies(distinct[order].reshape(-1, side, side))
    assert found.tolist() == [order.index(one) for one in order]


def test_an_input_that_is_blank_in_every_study_fails_the_run_whatever_max_failed():
    results = RunResults(PAIR.model_copy(update={"max_failed": 1.0}), ["a", "b"])
    windows = {member.name: family.windows for family in PAIR.families for member in family.members}
    predicted = {"windows": windows, "probabilities": dict.fromkeys(windows, (0.5,) * 12)}
    results.add(StudyOutcome("a", blank=["stack80"], **predicted))
    with pytest.raises(RunError, match="no predicted study had an image for the input stack80"):
        results.check_usable()
    results.add(StudyOutcome("b", **predicted))
    results.check_usable()
