"""The projected time of the scored run, and the submissions that it stops."""

import json

import pytest

from kneec.spec.spec import load_spec
from kneec.workflows.results.projection import project_hidden_run
from kneec_runtime.plan.receipt import Receipt
from tests.kaggle.project import SPEC, editing_receipt, suggested, write_spec


def timings(warm, *, routes=True, warm_up=200, reading_cpu=3):
    """Three studies on two lanes, with slow compilation and cold reads. `warm` is seconds a study."""

    def lane(studies, seconds):
        record = {"route": "compiled", "reason": "fastest", "batch_size": 3, "seconds_per_study": seconds / 2}
        records = {"routes": {"alpha/0": record, "alpha/1": record}} if routes else {}
        return {
            "device": "cuda",
            "name": "T4",
            "precision": "fp16",
            "threads": 1,
            "studies": studies,
            **records,
        }

    seconds = {
        "setup": 600,
        "studies": 900,
        "total": 1500,
        "reading": {"tiny": 1800},
        "reading_cpu": reading_cpu,
        "computing": {"alpha": 3 * warm + 2 * warm_up},
        "computing_first": {"alpha": 2 * (warm + warm_up)},
    }
    return {"cores": 4, "seconds": seconds, "lanes": [lane(2, warm), lane(1, warm + warm_up)]}


def measuring(warm):
    return editing_receipt(lambda receipt: receipt.update(timings(warm)))


@pytest.fixture
def project(locked_project):
    plan = load_spec(locked_project / SPEC).plan()
    about = {
        "name": "first",
        "plan": "",
        "task": "submit",
        "trial": False,
        "synthetic": False,
        "stand_ins": [],
    }
    return lambda fields: project_hidden_run(plan, Receipt(**about, **fields))


@pytest.mark.parametrize("routes", [True, False], ids=["with routes", "as the first release wrote it"])
@pytest.mark.parametrize(("warm", "is_over"), [(10, False), (50, False), (60, True)])
def test_only_warm_rates_are_multiplied(project, routes, warm, is_over):
    projection = project(timings(warm, routes=routes))
    assert projection.minutes == pytest.approx(10 + 1322 * warm / 2 / 60)
    assert projection.is_clearly_over == is_over


def test_reading_that_is_bound_by_the_cores_sets_the_rate(project):
    assert project(timings(1, reading_cpu=3 * 4 * 30)).minutes == pytest.approx(10 + 1322 * 30 / 60)


def test_first_studies_alone_give_no_projection(project):
    fields = timings(10)
    fields["lanes"][0]["studies"] = 1
    assert project(fields) is None


def test_a_run_that_is_too_slow_is_submitted_only_by_force(server, kneec, ledger):
    server.kernels.edit = measuring(60)
    assert "take about 671 minutes, and the limit is 540" in kneec(f"push {SPEC} --submit", 1).stderr
    said = kneec("submit", 1).stderr
    assert not server.submissions.made and ledger()[0].outcome == "passed"
    shown = kneec("status").stdout
    assert "over the limit of 540" in shown and "kneec submit" not in shown
    kneec(suggested(said, "submit"))
    assert len(server.submissions.made) == 1


def test_a_trial_and_a_forced_push_are_submitted(server, kneec):
    server.kernels.edit = measuring(60)
    kneec(f"push {SPEC} --submit --force")
    kneec(f"push {write_spec('risky', more='trial: true')} --submit")
    assert len(server.submissions.made) == 2


def test_status_shows_the_projection_and_each_familys_route(server, kneec):
    server.kernels.edit = measuring(6)
    shown = kneec(f"push {SPEC} --submit").stdout
    assert "76.1 minutes for 1,322 studies at the measured 3.00 s a study, within the limit of 540" in shown
    assert [line.split() for line in shown.splitlines()].count(["alpha", "compiled", "fastest"]) == 1
    assert json.loads(kneec("status --format json").stdout)["projection"]["minutes"] == pytest.approx(76.1)
