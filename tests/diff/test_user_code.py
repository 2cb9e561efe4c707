"""Edits to a plug-in's other files and to wheels show in a diff."""

import pytest

from kneec import diff_specs, load_catalog
from kneec.workflows.lock.update import lock
from tests.support.git import commit
from tests.support.small_catalog import Folder, command
from tests.support.wheels import write_wheel


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "adapter.py").write_text("from src.net import build")
    (tmp_path / "src/net.py").write_text("def build(context): return 8\n")
    (tmp_path / "config.yaml").write_text("size: 3\n")
    write_wheel(tmp_path / "wheels", {"voxels.py": "A = 1"})
    folder.catalog(wheels=["wheels"])
    folder.family("scored", input=None, encoder=None, head=None, source=None, checkpoints=None, oof="a.csv")
    folder.family(
        encoder=None, head=None, model="adapter.py:build", include="config.yaml", seconds_per_study=1
    )
    folder.spec()
    lock(load_catalog(folder.catalog_path), ["scored"])
    commit(tmp_path)
    return folder


def diff(folder):
    return diff_specs(f"HEAD:{folder.spec_path}", folder.spec_path, oof=False)


@pytest.mark.parametrize(
    ("file", "text"), [("src/net.py", "def build(context): return 16"), ("config.yaml", "size: 4")]
)
def test_an_edited_file_is_shown_line_by_line(folder, file, text):
    assert not diff(folder).changed
    (folder.path / file).write_text(text)
    found = diff(folder)
    assert found.predictions_changed
    assert [(edit.file, edit.lines[-1]) for edit in found.plugins] == [(file, f"+{text}")]
    assert f"+{text}" in command("diff", f"HEAD:{folder.spec_path}", folder.spec_path).stdout


def test_a_wheel_with_other_bytes_or_another_version_changes_the_predictions(folder):
    path = write_wheel(folder.path / "wheels", {"voxels.py": "A = 2"})
    assert [change.text for change in diff(folder).changes] == [f"wheel {path.name} has other contents"]
    path.unlink()
    newer = write_wheel(folder.path / "wheels", {"voxels.py": ""}, "voxels-2.0-py3-none-any.whl")
    lock(load_catalog(folder.catalog_path), ["scored"])
    found = diff(folder)
    assert [change.text for change in found.changes] == [
        f"wheel {path.name} removed",
        f"wheel {newer.name} added",
    ]
    assert found.predictions_changed
