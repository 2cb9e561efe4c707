"""When a study counts as failed or degraded, and when that fails the run."""

import shutil

import numpy as np
import pytest
import torch
from scipy.stats import rankdata

from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms


def studies_of(zoo, count):
    competition = zoo.plan().competition
    write_phantoms(zoo.data, competition, count, scale=0.1)
    return list_studies(zoo.data, competition, "test")


def lose_a_plane(study):
    for series in study.series:
        if series.plane == "axial":
            shutil.rmtree(study.folder / series.uid)


def test_a_failed_study_gets_the_median_and_stays_out_of_the_ranks(zoo):
    empty, *_ = studies_of(zoo, 7)
    shutil.rmtree(empty.folder)
    run = zoo.run(zoo.plan(reducer="rank", max_failed=0.29), not_finite=[2])
    failed = dict(run.receipt.damage.failed)
    assert "no usable image" in failed.pop(empty.uid)
    ((broken, reason),) = failed.items()
    assert "the predictions of window/0, window/1 are not finite even in fp32" in reason
    sound = [uid for uid in run.submission if uid not in (empty.uid, broken)]
    ranks = rankdata([list(run.members[uid].values()) for uid in sound], axis=0).mean(axis=1) / 5
    np.testing.assert_allclose([run.submission[uid] for uid in sound], ranks)
    for uid in (empty.uid, broken):
        np.testing.assert_allclose(run.submission[uid], np.median(ranks, axis=0))


def test_the_allowance_for_failed_studies_is_rounded_down(zoo):
    for study in studies_of(zoo, 7)[:2]:
        shutil.rmtree(study.folder)
    assert (
        "too many failed studies: max_failed 0.28 allows 1 of 7" in zoo.run(zoo.plan(max_failed=0.28)).cause
    )


@pytest.mark.parametrize("count", [2, 3])
def test_ten_times_that_share_may_be_degraded(zoo, count):
    studies = studies_of(zoo, 7)
    for study in studies[:count]:
        lose_a_plane(study)
    run = zoo.run(zoo.plan(max_failed=0.04))
    if count == 2:
        assert len(run.submission) == 7
        assert run.receipt.damage.degraded.keys() == {study.uid for study in studies[:2]}
    else:
        assert "too many degraded studies: max_failed 0.04 allows 2 of 7" in run.cause


def test_a_member_that_ignores_its_input_fails_the_run(zoo):
    (zoo.root / "catalog.lock").unlink()
    saved = torch.load(zoo.weights / "window1.pt")
    saved["model"]["clsW"].zero_()
    torch.save(saved, zoo.weights / "window1.pt")
    assert zoo.run(zoo.plan()).cause.endswith(
        "these members gave the same output for all studies, although the studies differ: window/1"
    )
