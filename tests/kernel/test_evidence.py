"""The receipt's contributors come from the run's own files, and no run destroys an OOF table."""

import numpy as np
import pytest

from kneec_runtime.blend import submission, submission_scores
from kneec_runtime.engine import outputs
from kneec_runtime.engine.contributors import verified_contributors
from kneec_runtime.engine.main import run_kernel
from kneec_runtime.engine.results import RunResults
from kneec_runtime.errors import RunError


def made_up_results(zoo, reducer, studies=5):
    results = RunResults(
        zoo.plan(["window", "slot"], reducer=reducer), [f"s{index}" for index in range(studies)]
    )
    results.predictions[:] = np.random.default_rng(0).random(results.predictions.shape)
    return results


def verify(zoo, results, scores=None):
    (zoo.root / "members.npz").write_bytes(outputs.members_archive(results))
    scores = submission_scores(results.plan, results.predictions) if scores is None else scores
    table = outputs.submission_table(results, scores)
    return verified_contributors(results.plan, zoo.root / "members.npz", table)


@pytest.mark.parametrize("studies", [1, 5])
@pytest.mark.parametrize("reducer", ["prob", "logit", "rank"])
def test_a_sound_run_has_the_planned_contributors(zoo, reducer, studies):
    assert verify(zoo, made_up_results(zoo, reducer, studies))["ACL"] == ["slot/0", "window/0", "window/1"]


def test_a_submission_that_is_not_the_blend_of_the_members_is_refused(zoo):
    results = made_up_results(zoo, "prob")
    scores = submission_scores(results.plan, results.predictions)
    scores[3, 1] += 1e-6
    with pytest.raises(RunError, match="they differ in MCL of study s3"):
        verify(zoo, results, scores)


def test_a_blend_that_drops_a_member_is_refused(zoo, monkeypatch):
    blend = submission.blend_members
    monkeypatch.setattr(
        submission, "blend_members", lambda blends, found: blend(blends, {k: v[:1] for k, v in found.items()})
    )
    with pytest.raises(RunError, match="the blend of ACL does not count window/1"):
        verify(zoo, made_up_results(zoo, "rank"))


def test_a_later_run_leaves_an_oof_table_alone(zoo, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("KNEEC_INPUT", str(zoo.root / "nothing"))
    monkeypatch.setenv("KNEEC_OUTPUT", str(zoo.root))
    (zoo.root / "oof_window.csv").write_text("hours of work")
    assert run_kernel(zoo.plan().model_dump_json(), 0, "") == 1
    assert (zoo.root / "oof_window.csv").read_text() == "hours of work"


def test_a_later_oof_run_keeps_every_different_earlier_table(tmp_path):
    for content in (b"first", b"second", b"second", b"third"):
        outputs.write_keeping_earlier(tmp_path / "oof_a.b.csv", content)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "oof_a.b.earlier-1.csv": "first",
        "oof_a.b.earlier-2.csv": "second",
        "oof_a.b.csv": "third",
    }
