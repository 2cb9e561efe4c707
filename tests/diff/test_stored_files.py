"""A diff never says `no change` of a file that changed on disk, or that it could not compare."""

import json
import shutil

import pytest

from kneec.base.files import DATA, file_sha256
from kneec.diff import stored_files
from kneec.spec.catalog import load_catalog
from kneec.spec.lock_schema import Lock, LockedFamily, Pin, geometry_of, model_digest
from tests.diff.projects import project
from tests.support.banks import edit_family, run, write_yaml
from tests.support.git import commit


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The family `own`, whose two checkpoints are on disk and out of git."""
    root = tmp_path / "repository"
    project("own").write(root)
    (root / "weights").mkdir()
    for name in "a.pt", "b.pt":
        (root / "weights" / name).write_text(f"weights of {name}")
    (root / ".gitignore").write_text("weights/\noof/\n")
    monkeypatch.chdir(root)
    return root


def lock(folder, **tables):
    catalog = load_catalog(folder / "catalog.yaml")
    own = catalog.families["own"]
    pins = {p.name: Pin(sha256=file_sha256(p), size=p.stat().st_size) for p in folder.glob("weights/*")}
    geometry = geometry_of(catalog.groups[own.group].input, own.resolution)
    families = {"own": LockedFamily(checkpoints=pins, geometry=geometry, model=model_digest(own))}
    families |= {name: LockedFamily(oof={file: file_sha256(folder / file)}) for name, file in tables.items()}
    (folder / "catalog.lock").write_text(Lock(families=families).text())


def shown(old="HEAD:spec.yaml", new="spec.yaml"):
    result = run("diff", old, new)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def assert_not_compared(reason):
    text = shown()
    assert text.startswith("knees not fully compared")
    assert f"not compared: {reason}" in text
    gate = run("diff", "--base", "main", "--fail-on", "change", "--format", "json")
    assert (gate.exit_code, json.loads(gate.stdout)["unchanged"]) == (1, [])
    assert "may have changed" in gate.stderr


@pytest.mark.parametrize("content", ["a longer file of weights", "WEIGHTS OF B.PT"])
def test_an_overwritten_checkpoint_is_a_change_whatever_its_size(root, content):
    lock(root)
    commit(root)
    assert shown().startswith("knees no change")
    (root / "weights/b.pt").write_text(content)
    assert "predictions change" in shown()
    assert "own b.pt has other bytes on disk; run `kneec lock`" in shown()
    assert "predictions change" in shown("spec.yaml", "HEAD:spec.yaml")
    (one,) = json.loads(run("diff", "--base", "main", "--format", "json").stdout)["specs"]
    assert one["members"]["changed"] == ["own/1"]
    assert shown("HEAD:spec.yaml", "main:spec.yaml").startswith("knees no change")


@pytest.mark.parametrize("is_locked", [True, False])
def test_two_copies_of_a_project_are_compared_by_their_own_checkpoints(root, is_locked):
    if is_locked:
        lock(root)
    copy = shutil.copytree(root, root.with_name("copy"))
    assert shown(copy / "spec.yaml").startswith("knees no change")
    (copy / "weights/a.pt").write_text("WEIGHTS OF A.PT")
    assert "own a.pt has other bytes on disk" in shown(copy / "spec.yaml")


def test_two_specs_that_name_the_same_files_need_no_hashing(root, monkeypatch):
    monkeypatch.delattr(stored_files, "cached_sha256")
    lock(root)
    write_yaml(root / "other.yaml", name="knees", families=["own"], reducer="prob")
    assert shown("other.yaml").startswith("knees no change")


def test_locked_checkpoints_that_are_absent_or_not_fetched_go_by_the_lock(root):
    lock(root)
    commit(root)
    (root / "weights/a.pt").unlink()
    (root / "weights/b.pt").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 15\n")
    assert shown().startswith("knees no change")


@pytest.mark.parametrize("locked_since", [False, True])
def test_checkpoints_that_the_revision_had_not_locked_are_not_compared(root, locked_since):
    commit(root)
    if locked_since:
        lock(root)
        assert shown().startswith("knees not fully compared")
    else:
        assert_not_compared("one side has no lock for 2 checkpoints")


@pytest.mark.parametrize("name", ["catalog.yaml", "net.py", "profile.yaml", "competition.yaml"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_file_outside_the_repository_is_not_compared(root, name, linked):
    shutil.rmtree(root / "weights")
    shutil.copy(DATA / "t4_profile.yaml", root / "profile.yaml")
    shutil.copy(DATA / "rsna_knee.yaml", root / "competition.yaml")
    keys = {"catalog.profile": "profile.yaml", "catalog.competition": "competition.yaml"}
    project("own").edited(keys).write(root)
    write_yaml(root / "second.yaml", families=["own"], reducer="rank")
    shutil.copytree(root, root.parent, dirs_exist_ok=True)
    (root / name).unlink()
    if linked:
        (root / name).symlink_to(root.parent / name)
    elif name == "catalog.yaml":
        for spec in "spec.yaml", "second.yaml":
            (root / spec).write_text((root / spec).read_text() + "catalog: ../catalog.yaml\n")
    else:
        (root / "catalog.yaml").write_text((root / "catalog.yaml").read_text().replace(name, f"../{name}"))
    commit(root)
    assert_not_compared(f"../{name} is outside the repository")


@pytest.mark.parametrize("name", ["catalog.yaml", "net.py"])
def test_a_file_that_git_ignores_is_never_taken_as_unchanged(root, name):
    (root / ".gitignore").write_text(f"weights/\n{name}\n")
    commit(root)
    assert shown().startswith("knees valid again")
    assert f"HEAD:{name}" in shown()


@pytest.mark.parametrize("file", ["oof/stored.csv", "../stored.csv"])
def test_a_table_that_git_does_not_hold_is_compared_only_through_the_lock(root, file):
    (root / "oof").mkdir()
    (root / file).write_text("study,ACL\na,0.1\n")
    project("stored").write(root)
    edit_family(root / "catalog.yaml", "stored", oof=file)
    commit(root)
    assert_not_compared(f"{file} was neither locked nor readable from git")
    lock(root, stored=file)
    commit(root)
    assert shown().startswith("knees no change")
    (root / file).write_text("study,ACL\na,0.9\n")
    assert "stored other OOF tables" in shown()
