"""Wheels are checked against Kaggle's Python at build, and pinned by the lock."""

import hashlib
import sys

import pytest

from kneec import load_catalog
from kneec.spec.calculation import calculation
from kneec.workflows.lock.update import lock
from kneec_runtime.errors import RunError
from kneec_runtime.plugins.wheels import install_wheels
from tests.support.wheels import write_wheel

FILES = {"voxel_nets/__init__.py": "", "voxels-1.0.data/purelib/voxel_extra.py": ""}
PLUGIN = "import voxel_nets.blocks, voxel_extra\ndef build(context): pass"


def project(folder, *names, wheels=("wheels/*.whl",), **about):
    for name in names:
        write_wheel(folder.path / "wheels", FILES, name, **about)
    (folder.path / "net.py").write_text(PLUGIN)
    folder.catalog(wheels=list(wheels))
    return folder.family(encoder=None, head=None, model="net.py:build", seconds_per_study=1)


@pytest.mark.parametrize(
    "tags",
    [
        "py3-none-any",
        "py2.py3-none-any",
        "cp313-cp313-manylinux_2_17_x86_64.manylinux2014_x86_64",
        "cp39-abi3-manylinux_2_28_x86_64",
    ],
)
@pytest.mark.parametrize("pattern", ["wheels/*.whl", "wheels", "wheels\\voxels-1.0-{}.whl"])
def test_a_wheel_supplies_its_modules(folder, tags, pattern):
    plan = project(folder, f"voxels-1.0-{tags}.whl", wheels=[pattern.format(tags)]).plan()
    assert [wheel.file for wheel in plan.wheels] == [f"voxels-1.0-{tags}.whl"]
    assert plan.wheels[0].mount in plan.mounts


@pytest.mark.parametrize(
    ("names", "about", "cause"),
    [
        (["voxels-1.0-cp311-cp311-manylinux2014_x86_64.whl"], {}, "has Python 3.13 on x86-64 Linux"),
        (["voxels-1.0-cp313-cp313-win_amd64.whl"], {}, "cannot install"),
        (["voxels-1.0-cp313-cp313-manylinux_2_28_aarch64.whl"], {}, "cannot install"),
        (["voxels-1.0-cp313-cp313-musllinux_1_2_x86_64.whl"], {}, "cannot install"),
        (["voxels-1.0-py3-none-any.whl"], {"requires_python": ">=3.8,<3.12"}, "needs Python >=3.8,<3.12"),
        (["voxels-1.0-py3-none-any.whl", "voxels-2.0-py3-none-any.whl"], {}, "different versions"),
        (["numpy-1.0-py3-none-any.whl"], {}, "numpy cannot be replaced"),
        (["timm-0.6.13-py3-none-any.whl"], {}, "needs timm 0.9.2 or later"),
        (["voxels-latest.whl"], {}, "keep the name that pip gave it"),
    ],
)
def test_a_wheel_that_kaggle_cannot_install_is_refused_at_its_line(folder, names, about, cause):
    problem = project(folder, *names, **about).problems()[0]
    assert cause in str(problem)
    assert "wheels/*.whl" in problem.place.text
    assert folder.build().exit_code == 2


def test_a_wheel_that_is_absent_or_no_archive_is_named(folder):
    name = "voxels-1.0-py3-none-any.whl"
    assert "No such file" in project(folder, wheels=[name]).problems()[0].message
    (folder.path / name).write_text("version https://git-lfs.github.com/spec/v1")
    assert "not a zip file" in folder.problems()[0].message


def test_a_locked_wheel_need_not_be_on_this_machine_and_a_newer_one_replaces_it(folder):
    folder.content["families"] = {"scored": {"oof": "scored.csv"}}
    path = write_wheel(folder.path / "wheels", FILES)
    lock(load_catalog(folder.catalog(wheels=["wheels/*.whl"]).catalog_path))
    locked = project(folder).plan()
    assert locked.wheels[0].sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    path.unlink()
    lock(load_catalog(folder.catalog_path), ["scored"])
    assert folder.plan() == locked
    write_wheel(folder.path / "wheels", FILES, "voxels-2.0-py3-none-any.whl")
    lock(load_catalog(folder.catalog_path), ["scored"])
    assert [wheel.file for wheel in folder.plan().wheels] == ["voxels-2.0-py3-none-any.whl"]
    assert folder.plan().wheels[0].mount != locked.wheels[0].mount


def test_the_build_that_fits_the_running_python_is_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    here, other = f"py3{sys.version_info.minor}-none-any", "cp27-cp27m-win32"
    wheels = {
        (name := f"voxels-1.0-{tags}.whl"): write_wheel(tmp_path, FILES | {"built.txt": tags}, name)
        for tags in (other, here)
    }
    install_wheels(wheels, tmp_path / "site")
    assert (tmp_path / "site/built.txt").read_text() == here
    assert (tmp_path / "site/voxel_extra.py").exists()
    assert sys.path[0] == str(tmp_path / "site")
    del wheels[name]
    with pytest.raises(RunError, match="does not fit this machine"):
        install_wheels(wheels, tmp_path / "site")


def test_a_wheel_that_a_plug_in_imports_is_part_of_its_familys_fingerprint(folder):
    project(folder, "voxels-1.0-py3-none-any.whl")

    def wheels():
        catalog = load_catalog(folder.catalog_path)
        return calculation(catalog, catalog.families["net"])["wheels"]

    before = wheels()
    write_wheel(folder.path / "wheels", FILES, "voxels-1.0-cp313-cp313-win_amd64.whl")
    assert wheels() == before
    write_wheel(folder.path / "wheels", FILES | {"voxel_nets/blocks.py": ""})
    assert wheels() != before
