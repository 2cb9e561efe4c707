"""What a pass holds for, and how `plan`, `diff` and `push` show it."""

import json

import pytest

from kneec.oof.lock_records import record_new_tables
from kneec.spec.catalog import load_catalog
from tests.support.git import commit
from tests.support.small_catalog import command
from tests.support.wheels import write_wheel
from tests.verify.project import NET, causes, sigmoid


@pytest.fixture
def verified(project, plans):
    project.sound_family("net")
    assert project.status() == {"net": None}
    assert project.verify().exit_code == 0
    assert project.status() == {"net": True}
    return project


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def add_wheel(project):
    write_wheel(project.root / "wheels", {"einops.py": ""}, "einops-0.1-py3-none-any.whl")
    replace_text(project.root / "catalog.yaml", '"study_folds"', '"wheels": ["wheels"], "study_folds"')


EDITS = {
    "wheels": add_wheel,
    "weights": lambda project: project.family("net"),
    "geometry": lambda project: replace_text(project.root / "catalog.yaml", "140", "141"),
    "model": lambda project: replace_text(project.root / "net.py", "0.2", "0.3"),
    "view": lambda project: project.edit("net", view="reversed"),
}


@pytest.mark.parametrize("aspect", EDITS)
def test_an_edit_undoes_a_pass(verified, aspect):
    EDITS[aspect](verified)
    assert verified.status() == {"net": f"its {aspect} changed after it passed"}


def test_what_cannot_change_a_members_predictions_keeps_its_pass(verified):
    record = (verified.root / "catalog.verified").read_bytes()
    (verified.root / "net.py").write_text(f"# The team's model.\n{NET}")
    verified.edit("net", seconds_per_study=0.02)
    verified.spec(reducer="rank", members={"net": [0, 2]})
    assert verified.status() == {"net": True}
    assert (verified.root / "catalog.verified").read_bytes() == record


def test_a_specs_own_windows_give_neither_a_mismatch_nor_a_pass(verified):
    verified.spec(windows={"net": 2})
    assert verified.report()["net"]["verdict"] == "pass"
    assert verified.status() == {"net": "it passed at 3 windows, and runs 2"}

    def table(windows):
        logits = verified.logits(verified.weights["net"], verified.studies.train, windows)
        return verified.write("own.csv", sigmoid(logits).mean(axis=0))

    assert causes(verified.report("--against", table(3))["submission"]) == ["windows"]
    assert verified.verify("--against", table(2)).exit_code == 0
    assert verified.status() == {"net": True}
    verified.spec()
    assert verified.status() == {"net": True}


def test_a_later_mismatch_with_the_same_table_withdraws_the_pass(verified):
    wrong = sigmoid(verified.held_out(verified.new_weights()))
    assert verified.verify("--against", verified.write("other.csv", wrong)).exit_code == 1
    assert verified.status() == {"net": True}
    verified.write("net.csv", wrong)
    assert verified.verify().exit_code == 1
    assert verified.status() == {"net": None}


def test_a_stale_table_is_compared_and_the_lock_is_left_alone(verified):
    record_new_tables(load_catalog(verified.root / "catalog.yaml"), ["net"])
    lock = (verified.root / "catalog.lock").read_bytes()
    replace_text(verified.root / "net.py", "/ 255", "/ 255.0")
    result = verified.verify()
    assert result.exit_code == 0 and "kneec lock --accept-oof net" in result.stderr
    assert (verified.root / "catalog.lock").read_bytes() == lock
    verified.edit("net", windows=4)
    assert verified.report()["net"]["causes"][0]["catalog_line"] == "windows: 3"


def test_a_damaged_record_stops_only_verify_and_is_kept(verified, plans):
    (path := verified.root / "catalog.verified").write_text("<<<<<<< HEAD")
    assert "is not a record" in verified.status()["net"]
    assert (verified.verify().exit_code, len(plans), path.read_text()) == (2, 1, "<<<<<<< HEAD")


def test_plan_and_a_dry_run_say_which_families_are_verified(verified):
    verified.family("other")
    spec = verified.root / "entry.yaml"
    assert "Verified: net; not other" in command("plan", spec).stdout
    assert "verified net; not other" in command("push", spec, "--dry-run").stdout
    shown = json.loads(command("push", spec, "--dry-run", "--format", "json").stdout)
    assert shown["verification"]["net"] == {"verified": True, "reason": None}


def test_a_diff_reads_the_record_at_a_revision(verified, monkeypatch):
    monkeypatch.chdir(verified.root)
    assert command("lock").exit_code == 0
    commit(verified.root)
    verified.spec(windows={"net": 2})
    sides = ("HEAD:entry.yaml", "entry.yaml")
    for output_format in ("text", "markdown"):
        assert "no longer verified: net" in command("diff", *sides, "--format", output_format).stdout
    (verified.root / "catalog.verified").unlink()
    shown = json.loads(command("diff", *sides, "--format", "json").stdout)["verification"]
    assert (shown["old"]["net"]["verified"], shown["new"]["net"]["verified"]) == (True, False)
