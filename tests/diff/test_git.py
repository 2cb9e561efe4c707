"""`REV:path` and `--base`, in real repositories."""

import json

import pytest

from tests.diff.projects import PAIR, project
from tests.support.banks import run, write_yaml
from tests.support.git import commit, git

SPEC = "specs/spec.yaml"


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Two specs on `main`, with the branch `work` checked out."""
    root = tmp_path / "my répo"
    project(*PAIR, "own").write(root / "specs")
    write_yaml(root / "specs/dino.yaml", families=["dino_base"], reducer="prob")
    commit(root)
    git(root, "switch", "--quiet", "--create", "work")
    monkeypatch.chdir(root)
    return root


def data(*arguments, exit_code=0):
    result = run("diff", *arguments, "--format", "json")
    assert result.exit_code == exit_code, result.stderr
    return json.loads(result.stdout)


def affected(*arguments, **options):
    return {one["new"]["spec"]: one for one in data("--base", "main", *arguments, **options)["specs"]}


def fields(one):
    return {(change["subject"], change["field"]) for change in one["changes"]}


def test_a_revision_has_its_own_catalog_lock_and_plug_ins_with_no_checkout(root):
    project(*PAIR, "own").locked().write(root / "specs")
    commit(root)
    new = project(*PAIR, "own").edited({"catalog.families.gated80.view": "mirrored"})
    new.others["net.py"] += "# Edited.\n"
    new.locked(lambda file: file.replace("coupled64_f0", "retrained")).write(root / "specs")
    state = git(root, "status", "--porcelain"), git(root, "reflog")
    expected = {("gated80", "view"), ("own", "code.sha256"), ("coupled64", "checkpoint.sha256")}
    assert fields(data(f"HEAD:{SPEC}", SPEC)) == expected
    assert (git(root, "status", "--porcelain"), git(root, "reflog")) == state
    commit(root)
    git(root, "rm", "--quiet", "-r", "specs")
    assert fields(data(f"HEAD~1:{SPEC}", f"work:{SPEC}")) == expected


@pytest.mark.parametrize("typed", [SPEC, "spec.yaml", "./spec.yaml", f"../{SPEC}"])
def test_a_path_counts_from_the_root_or_from_here(root, monkeypatch, typed):
    monkeypatch.chdir(root / "specs")
    one = data(f"main:{typed}", "spec.yaml")
    assert (one["old"]["spec"], one["changed"]) == (f"main:{SPEC}", False)


def test_a_path_with_two_readings_is_refused(root, monkeypatch):
    project().write(root)
    monkeypatch.chdir(root / "specs")
    result = run("diff", "main:spec.yaml", "spec.yaml")
    assert result.exit_code == 2
    assert "write main:./spec.yaml" in result.stderr


def test_a_link_is_followed_as_the_revision_had_it(root):
    project().write(root / "v1")
    project().edited({"catalog.families.gated80.windows": 70}).write(root / "v2")
    (root / "current").symlink_to("./v1")
    write_yaml(root / "linked.yaml", catalog="current/catalog.yaml", families=PAIR, reducer="prob")
    commit(root)
    (root / "current").unlink()
    (root / "current").symlink_to("v2")
    assert fields(data("HEAD:linked.yaml", "linked.yaml")) == {("gated80", "windows")}


def test_a_catalog_in_a_submodule_is_read_at_its_own_commit(root):
    shared = root / "shared"
    project().write(shared)
    commit(shared)
    write_yaml(root / "outer.yaml", catalog="shared/catalog.yaml", families=PAIR, reducer="prob")
    commit(root)
    project().edited({"catalog.families.gated80.windows": 70}).write(shared)
    commit(shared)
    assert fields(data("HEAD:outer.yaml", "outer.yaml")) == {("gated80", "windows")}


@pytest.mark.parametrize("revision", ["mian", "--all", ""])
def test_an_unknown_revision_is_named(root, revision):
    result = run("diff", f"--base={revision}")
    assert result.exit_code == 2
    assert f"git has no revision {revision!r}" in result.stderr


def test_a_catalog_edit_affects_just_the_specs_that_use_it(root):
    assert data("--base", "main", "--fail-on", "change")["changed"] is False
    project(*PAIR, "own").edited({"catalog.inputs.slots12.crop_mm": 120}).write(root / "specs")
    branch = data("--base", "main")
    assert [one["new"]["spec"] for one in branch["specs"]] == ["specs/dino.yaml"]
    assert branch["unchanged"] == [SPEC]
    assert affected(SPEC) == {}


def test_what_main_gained_since_is_not_the_branchs_doing(root):
    git(root, "switch", "--quiet", "main")
    write_yaml(root / "specs/dino.yaml", families=["dino_base"], reducer="rank")
    commit(root)
    git(root, "switch", "--quiet", "work")
    assert affected() == {}


def test_a_spec_absent_on_one_side_is_all_added_or_all_removed(root):
    (root / "specs/dino.yaml").rename(root / "specs/néw one.yml")
    specs = affected()
    added, removed = specs["specs/néw one.yml"], specs["specs/dino.yaml"]
    assert added["members"]["added"] == removed["members"]["removed"] == [f"dino_base/{i}" for i in range(5)]
    assert added["minutes"]["old"] == removed["minutes"]["new"] == 0
    assert added["minutes"]["delta"] == pytest.approx(added["minutes"]["new"])
    assert data("main:specs/dino.yaml", "specs/dino.yaml") == removed
    for form in "text", "markdown":
        shown = run("diff", "--base", "main", "--format", form).stdout
        assert "specs/néw one.yml" in shown
        assert "+ dino_base" in shown
        assert "- dino_base" in shown


def test_other_yaml_and_ignored_specs_are_passed_over(root):
    write_yaml(root / "train.yaml", families=["resnet"], epochs=3, rate=0.1)
    write_yaml(root / "specs/second_catalog.yaml", **project().catalog)
    write_yaml(root / "specs/scratch.yaml", families=PAIR, reducer="prob")
    (root / ".gitignore").write_text("scratch.yaml\n")
    (root / "template.yaml").write_text("{{ families }}: [\n")
    assert affected() == {}


@pytest.mark.parametrize(
    "text",
    [
        "families: [dino_bsae]\nreducer: prob\n",
        "families: [dino_base\nreducer: prob\n",
        "families: [dino_base]\n",
    ],
)
def test_a_spec_that_the_branch_breaks_is_reported_beside_the_others(root, text):
    (root / "specs/fresh.yaml").write_text(text)
    project().write(root / "specs")
    specs = affected(exit_code=2)
    assert specs["specs/fresh.yaml"]["new"]["state"] == "invalid"
    assert specs[SPEC]["families"]["removed"] == ["own"]
    result = run("diff", "--base", "main", "--format", "markdown")
    assert "specs/fresh.yaml:" in result.stderr
    assert "specs/fresh.yaml:" in result.stdout


def test_a_spec_that_was_broken_before_is_blamed_on_no_branch_and_can_be_fixed(root):
    write_yaml(root / "specs/dino.yaml", families=["dino_bsae"], reducer="prob")
    git(root, "branch", "--force", "main", commit(root))
    assert affected() == {}
    write_yaml(root / "specs/dino.yaml", families=["dino_bsae"], reducer="rnak")
    assert affected(exit_code=2)["specs/dino.yaml"]["new"]["state"] == "invalid"
    write_yaml(root / "specs/dino.yaml", families=["dino_base"], reducer="prob")
    assert affected()["specs/dino.yaml"]["old"]["state"] == "invalid"
    assert "valid again" in run("diff", "main:specs/dino.yaml", "specs/dino.yaml").stdout


def test_line_ends_that_git_converted_are_no_change(root):
    for path in (root / "specs").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert affected() == {}
