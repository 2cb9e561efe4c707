"""The route selector chooses among any callables, by agreement and then by time."""

import math
import random

import pytest
import torch

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device
from kneec_runtime.models.routes import selection
from kneec_runtime.models.routes.agreement import AgreementProbe, probe_windows
from kneec_runtime.models.routes.compiler import TorchCompiler
from kneec_runtime.models.routes.overflow import OverflowHistory
from kneec_runtime.models.routes.selection import RouteCandidate, RouteSelector
from kneec_runtime.models.routes.workload import planned_images
from kneec_runtime.plan import Task, batch_size
from kneec_runtime.plan.routes import even_batch_size, padded_images
from tests.models import small
from tests.models.small import changed, family, part

IMAGES = torch.rand(3, 3, 4, 4, generator=torch.Generator().manual_seed(0)) + 1


class Card(Device):
    cuda = True

    def synchronize(self):
        pass

    release = synchronize


class FeatureMaps:
    """Returns a list of maps, as a `features_only` encoder does. `error` spoils the last of one image."""

    def __init__(self, seconds=1.0, error=0.0):
        self.seconds, self.error, self.calls = seconds, error, 0

    def __call__(self, images):
        self.calls += 1
        if isinstance(self.error, Exception):
            raise self.error
        last = images[:, :, ::2, ::2].clone()
        last[1] *= 1 + self.error
        return [images * 1000, last]


@pytest.fixture(autouse=True)
def stated_times(monkeypatch):
    monkeypatch.setattr(selection, "best_seconds", lambda forward, images, _: forward.seconds * len(images))


def new_selector(images=1e6):
    return RouteSelector(
        "net", Card(torch.device("cpu"), "card", True, True), Batching(4, True), TorchCompiler(), images
    )


def choose(chooser, pinned=None, **own):
    usual = {"compiled": 0.8, "fused": 0.7, "eager": 1, "autocast": 1.3, "fp32": 2}
    forms = {name: FeatureMaps(seconds) for name, seconds in usual.items()} | own
    candidates = [
        RouteCandidate(*(("compiled", form, name) if name == "fused" else (name, form)))
        for name, form in ((name, lambda form=form: form) for name, form in forms.items())
    ]
    choice = chooser.choose(candidates, AgreementProbe(IMAGES, FeatureMaps()(IMAGES)), pinned)
    return next(name for name, form in forms.items() if form is choice.forward)


def wrong():
    return FeatureMaps(0.1, error=0.06)


@pytest.mark.parametrize(
    ("own", "pinned", "taken"),
    [
        ({}, None, "fused"),
        ({"fused": None}, None, "compiled"),
        ({"fused": FeatureMaps(0.79)}, None, "compiled"),
        ({"fused": wrong()}, None, "compiled"),
        ({"compiled": FeatureMaps(error=torch.OutOfMemoryError())}, None, "fused"),
        ({"compiled": wrong(), "fused": FeatureMaps(1.1)}, None, "eager"),
        ({"fp32": FeatureMaps(0.5)}, None, "fp32"),
        ({"fused": FeatureMaps(9), "compiled": FeatureMaps(8)}, "compiled", "compiled"),
        ({"fused": wrong(), "compiled": wrong()}, "compiled", "eager"),
        ({}, "eager", "eager"),
        ({"eager": FeatureMaps(error=TypeError("a rewrite broke"))}, "eager", "autocast"),
        ({"eager": wrong(), "autocast": FeatureMaps(error=math.inf)}, "eager", "fp32"),
    ],
)
def test_the_fastest_form_that_agrees_is_taken(own, pinned, taken):
    assert choose(new_selector(), pinned, **own) == taken


def test_a_short_run_never_calls_the_compiler():
    compiled = FeatureMaps(0.1)
    assert (choose(new_selector(images=100), compiled=compiled), compiled.calls) == ("eager", 0)


def test_every_member_is_checked_but_a_failure_or_a_slow_form_is_found_once():
    chooser, failing, slow = new_selector(), FeatureMaps(error=RuntimeError()), FeatureMaps(1.3)
    taken = [
        choose(chooser, compiled=failing, autocast=slow, fused=form) for form in (FeatureMaps(0.5), wrong())
    ]
    assert [*taken, choose(chooser, compiled=failing)] == ["fused", "eager", "fused"]
    assert (failing.calls, slow.calls) == (1, 1)


@pytest.mark.parametrize(("size", "half", "windows"), [(64, False, 3), (384, True, 3), (384, False, 1)])
def test_the_probe_always_has_seeded_blank_and_saturated_pixels(size, half, windows):
    probe = probe_windows(size, small.device(half=half))
    seeded, blank, saturated = probe if windows == 3 else probe[0].chunk(3, dim=1)
    assert probe.shape == (windows, 3, size, size)
    assert seeded.float().std() > 20 and blank.max() == 0 and saturated.min() == 255


@pytest.mark.parametrize(
    ("overflowed", "recurs"),
    [([10], False), ([10, 10], True), ([3, 3], True), ([1] * 50, False), ([10, *[0] * 8, 10], False)],
)
def test_only_an_overflow_that_costs_more_than_fp32_counts_as_recurring(overflowed, recurs):
    history = OverflowHistory()
    for count in overflowed:
        history.add_study(count, 10)
    assert history.recurs == recurs


@pytest.mark.parametrize(
    ("windows", "resolution", "size"), [(42, 384, 7), (6, 224, 6), (62, 384, 8), (78, 384, 8)]
)
def test_batches_are_even(windows, resolution, size):
    assert (
        even_batch_size(family(windows=windows, resolution=resolution), small.INPUTS["stack"], cuda=True)
        == size
    )


def test_even_batches_are_never_more_or_larger_and_pad_less_than_one_image_each():
    rng, stack = random.Random(0), small.INPUTS["stack"]
    for _ in range(200):
        tested = family(windows=rng.randint(1, 200), resolution=rng.randint(32, 1024))
        size, padded = even_batch_size(tested, stack, cuda=True), padded_images(tested, stack, cuda=True)
        largest = batch_size(tested.resolution, cuda=True)
        assert size <= largest and padded / size == math.ceil(tested.windows / largest)
        assert 0 <= padded - tested.windows < padded / size


def test_planned_work_counts_a_frozen_encoder_once_and_one_fold_of_an_oof_run():
    parts = [part("a.pt"), part("b.pt")]
    folds, frozen = (
        family(parts=parts, windows=8),
        family(parts=parts, windows=8, encoder_weights=part("e.pt")),
    )
    assert [planned_images(small.plan(each), [each], 10) for each in (folds, frozen)] == [160, 80]
    folds = changed(folds, members=tuple(changed(m, fold=fold) for fold, m in enumerate(folds.members)))
    assert planned_images(changed(small.plan(folds), task=Task(kind="oof")), [folds], 10) == 80


@pytest.mark.parametrize(
    ("eager_seconds", "pinned", "limit"),
    [(400, None, 300), (6000, None, 600), (30_000, None, 900), (math.inf, None, 900), (1, "compiled", 1800)],
)
def test_the_compiler_gets_longer_the_more_it_can_save(eager_seconds, pinned, limit, monkeypatch, tmp_path):
    limits = []
    monkeypatch.setattr("faulthandler.dump_traceback_later", lambda seconds, exit: limits.append(seconds))
    chooser = new_selector(images=eager_seconds)
    chooser.compiler = TorchCompiler(tmp_path / "history")
    choose(chooser, pinned)
    assert limits == pytest.approx([limit, limit])
