"""A file with several sets of weights needs a `key`, and an average can be chosen with it."""

import re

import pytest
import torch

from kneec_runtime.errors import RunError
from tests.models.saved_forms import other, prefixed, replaced, run
from tests.models.small import gap

TWO_SETS = {
    "ema": lambda raw, ema: {"model": raw, "ema": ema},
    "callbacks.swa.state": lambda raw, ema: {"state_dict": raw, "callbacks": {"swa": {"state": ema}}},
    "model_ema": lambda raw, ema: {
        "state_dict": prefixed("model.", raw) | prefixed("model_ema.module.", ema)
    },
    "ema.ema_model": lambda raw, ema: {
        "model": raw,
        "ema": prefixed("ema_model.", ema) | {"step": raw["clsb"]},
    },
    "teacher": lambda raw, ema: prefixed("student.", raw) | prefixed("teacher.", ema),
    "swa": lambda raw, ema: raw | prefixed("swa.", ema),
}


@pytest.mark.parametrize("key", TWO_SETS)
def test_two_different_sets_need_a_key(key, reference, tmp_path):
    state, expected = reference
    content = TWO_SETS[key](other(state), state)
    file = "net.safetensors" if key in ("teacher", "swa") else "net.pt"
    with pytest.raises(RunError, match=rf"(?s)holds 2 different sets .*{key}`.*checkpoints: \[\{{file: "):
        run(content, tmp_path, file)
    assert gap(run(content, tmp_path, file, key), expected) < 1e-5


@pytest.mark.parametrize(
    "average",
    [
        lambda s: {key: t for key, t in s.items() if "running" not in key},
        lambda s: s | {"decay": torch.ones(1)},
        lambda s: {"shadow_params": list(s.values())},
    ],
)
def test_an_average_that_would_not_load_is_not_passed_over(average, state, tmp_path):
    with pytest.raises(RunError, match="holds 2 different sets"):
        run({"model": state, "ema": average(other(state))}, tmp_path)


def parameters(state):
    return {key: t for key, t in state.items() if not re.search("running_|num_batches", key)}


AVERAGES = {
    "by name": lambda raw, ema: {"model": raw, "ema": prefixed("module.", parameters(ema))},
    "without the frozen": lambda raw, ema: {"model": raw, "ema": {"shadow": {"clsb": ema["clsb"]}}},
    "torch_ema": lambda raw, ema: {
        "state_dict": prefixed("net.", raw),
        "ema": {"decay": 0.99, "shadow_params": list(parameters(ema).values()), "collected_params": None},
    },
    "flat and without dots": lambda raw, ema: {
        "state_dict": prefixed("model.", raw) | prefixed("ema.", replaced(".", "", parameters(ema)))
    },
}


@pytest.mark.parametrize("form", AVERAGES)
def test_an_average_without_buffers_takes_those_of_the_raw_weights(form, reference, tmp_path):
    state, expected = reference
    assert gap(run(AVERAGES[form](other(state), state), tmp_path, key="ema"), expected) < 1e-5


def test_an_average_is_completed_only_where_that_is_unambiguous(reference, tmp_path):
    state, expected = reference
    shifted = {key: t + 1 if key.endswith("running_mean") else t for key, t in state.items()}
    listed = list(parameters(state).values())
    folds = [{"model": shifted}, {"model": other(state), "ema": listed}]
    assert gap(run(folds, tmp_path, key="1.ema"), expected) < 1e-5
    with pytest.raises(RunError, match="which of its other sets of weights should supply them"):
        run({"last": state, "best": shifted, "ema": listed}, tmp_path, key="ema")
    for key, incomplete in (("ema", listed[1:]), ("fold1", {"clsb": state["clsb"]})):
        with pytest.raises(RunError, match="does not fit"):
            run({"model": state, key: incomplete}, tmp_path, key=key)


def test_the_outer_of_two_nested_sets_is_chosen_with_ignore(reference, tmp_path):
    state, expected = reference
    content = state | prefixed("ema.", other(state))
    with pytest.raises(RunError, match=re.escape("`ignore: [ema.]`")):
        run(content, tmp_path)
    assert gap(run(content, tmp_path, ignore=("ema.",)), expected) < 1e-5
