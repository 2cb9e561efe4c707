"""An OOF run's prediction at each window count is that of a real run at that count."""

import numpy as np
import pytest
import torch

from kneec.spec.windows import window_counts
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan.families import head_feeds
from tests.models import small
from tests.models.small import INPUTS, changed, family, gap

POOLING = ("max", "top2", "mean") * 4
CASES = {
    f"{head} on {group}": family(head=head, group=group, windows=2, resolution=32, **fields)
    for head, feed in head_feeds().items()
    for group, fields in {
        "bag": [("stack", {}), ("slots", {})],
        "slot": [("slots", {"pooling": POOLING, "options": {"slot_prior": True}}), ("three", {})],
        "token": [],
    }[feed]
}


def at_every_count(family):
    return changed(family, window_counts=window_counts(family, INPUTS[family.group]))


def awkward_volumes(settings):
    """A whole study; one that lacks its first and an inner slot; one with two slices; one with nothing."""
    whole = small.volume(settings)
    two_slices = whole.pixels * (np.arange(len(whole.pixels)) < 2)[:, None, None]
    nothing = small.volume(settings, absent=range(len(settings.slot_sizes)))
    return [whole, small.volume(settings, 1, absent=(0, 2)), Volume(two_slices, whole.present), nothing]


def assert_counts_equal_real_runs(own, folder):
    small.stand_ins(small.plan(own), folder)
    every, studies = at_every_count(own), [{own.group: each} for each in awkward_volumes(INPUTS[own.group])]
    lane = small.lane(small.plan(every), folder)
    predictions = [lane.predict(study) for study in studies]
    for index, count in enumerate(every.window_counts):
        real = small.lane(small.plan(changed(own, windows=count)), folder)
        for study, prediction in zip(studies, predictions, strict=True):
            expected = real.predict(study).probabilities["net/0"]
            assert gap(prediction.by_count["net/0"][index], expected) < 1e-5, count
            if count == own.windows:
                assert gap(prediction.probabilities["net/0"], expected) < 1e-5
                assert prediction.windows == {"net/0": count}
    by_count = predictions[0].by_count["net/0"]
    assert np.abs(np.diff(by_count, axis=0)).max(axis=1).min() > 1e-4, "the counts could not be told apart"
    return every.window_counts


@pytest.mark.parametrize("view", ["plain", "reversed", "mirrored"])
@pytest.mark.parametrize("case", CASES)
def test_each_count_equals_a_real_run_at_that_count(case, view, tmp_path):
    own = changed(CASES[case], view=view)
    largest = {"stack": 13, "slots": 3, "three": 2}[own.group]
    assert assert_counts_equal_real_runs(own, tmp_path) == tuple(range(1, largest + 1))


def test_a_stack_that_is_sampled_more_densely_than_its_slices_keeps_its_own_count(tmp_path):
    assert assert_counts_equal_real_runs(family(windows=20, resolution=32), tmp_path)[-2:] == (13, 20)


def test_all_counts_take_one_pass_over_the_windows(tmp_path):
    own = at_every_count(family(windows=2, resolution=32))
    small.stand_ins(small.plan(own), tmp_path)
    lane, encoded = small.lane(small.plan(own), tmp_path), []

    def count_images(module, inputs):
        if getattr(module, "in_channels", 0) == 3:
            encoded.append(len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(count_images):
        lane.predict(small.volumes())
    assert sum(encoded) == 13


def test_token_heads_and_plug_ins_have_no_counts():
    assert at_every_count(family(head="token_attention")).window_counts == ()
    assert at_every_count(family(model=small.plugin())).window_counts == ()
