"""Weights stay with the input that they were locked with, and a manifest is held against the catalog."""

import json
import shutil

import pytest

from tests.support.small_catalog import STACK

NET = {"checkpoints": "net_f{fold}.pt", "folds": 2}
NARROWER = {"stack15": {**STACK, "crop_mm": 130}}


def test_an_edited_input_stops_the_build_until_it_is_accepted(folder):
    folder.train().lock()
    before = folder.lock_path.read_bytes()
    folder.catalog(inputs=NARROWER)
    for result in (folder.build(), folder.lock()):
        assert result.exit_code == 1
        assert "crop_mm 140.0 -> 130.0" in result.stderr
        assert f"kneec lock --accept-geometry net {folder.catalog_path}`" in result.stderr
    assert (folder.output.exists(), folder.lock_path.read_bytes()) == (False, before)
    assert folder.lock("--accept-geometry", "net").exit_code == 0
    assert folder.build().exit_code == 0


def test_windows_views_and_names_are_not_geometry(folder):
    folder.train().lock()
    folder.catalog(inputs={"renamed": STACK}).family(**NET, input="renamed", windows=5, view="mirrored")
    assert folder.build().exit_code == 0
    assert folder.lock().stdout == "net: unchanged\n"


def test_renaming_the_family_and_its_files_does_not_hide_the_change(folder):
    folder.train().lock()
    (folder.weights / "net_f0.pt").rename(folder.weights / "fresh.pt")
    del folder.content["families"]["net"]
    folder.catalog(inputs=NARROWER).family("fresh")
    assert [folder.lock().exit_code, folder.lock().exit_code] == [1, 1]
    assert folder.lock("--accept-geometry", "fresh").exit_code == 0


def test_new_weights_bring_their_own_geometry_but_one_old_file_does_not(folder):
    folder.train().lock()
    folder.catalog(inputs=NARROWER)
    for name, status in (("net_f0.pt", 1), ("net_f1.pt", 0)):
        folder.retrain(name)
        assert folder.lock().exit_code == status


def test_the_code_and_options_of_a_plugin_recipe_are_geometry(folder):
    (plugin := folder.path / "my_crop.py").write_text("def read(study, settings):\n    pass\n")
    own = {"recipe": "my_crop.py:read", "slices": [4, 4], "size": 64, "options": {"mm": [120, 1e-3]}}
    folder.catalog(inputs={"stack15": own}).train().lock()
    assert folder.build().exit_code == 0
    assert "geometry: options" in folder.catalog(inputs={"stack15": own | {"options": {}}}).build().stderr
    plugin.write_text("def read(study, settings):\n    return None\n")
    assert "geometry: code" in folder.catalog(inputs={"stack15": own}).build().stderr


SLOT_NET = {"input": "slots5", "head": "slot_attention"}
PIXELS = {
    "img": 64,
    "slices": 5,
    "group": 3,
    "crop_mm": 130.0,
    "band": [0.2, 0.8],
    "rules": {"order": "normal", "lat": "centre", "slot_fallback": False, "decode_fill": "nearest"},
    "slots": ["SAG_FLUID_FS", "COR_FLUID_FS", "AX_FLUID_FS", "SAG_FLUID_NOFS", "COR_T1", "SAG_T1"],
}


def listing(file, fold, pixels=PIXELS, pool="cls_mean"):
    return {
        "id": "a",
        "file": file,
        "fold": fold,
        "pixel_group": json.dumps(pixels),
        "config": {"pool": pool},
    }


def with_manifest(folder, *members):
    folder.weights.mkdir(exist_ok=True)
    (folder.weights / "manifest.json").write_text(json.dumps({"members": members}))
    return folder.family(**SLOT_NET, checkpoints={"manifest": "manifest.json", "count": 2})


def test_a_manifest_gives_the_names_and_folds(folder):
    folder.family(**SLOT_NET, **NET).train()
    assert with_manifest(folder, listing("net_f1.pt", 4), listing("net_f0.pt", 2)).lock().exit_code == 0
    assert folder.lock().stdout == "net: unchanged\n"
    shutil.rmtree(folder.weights)
    assert "kept" in folder.lock().stdout
    plan = folder.plan()
    assert [(m.checkpoint.file, m.fold) for m in plan.members] == [("net_f1.pt", 4), ("net_f0.pt", 2)]
    assert plan.unpinned == ()


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([listing("b.pt", 1, PIXELS | {"crop_mm": 160})], "crop_mm 160, but the catalog gives 130"),
        ([listing("b.pt", 1, PIXELS | {"slices": 9})], "slices 9, but the catalog gives 5"),
        ([listing("b.pt", 1, PIXELS | {"img": 224})], "size 224"),
        ([listing("b.pt", 1, PIXELS | {"band": [0.1, 0.9]})], "span [0.1, 0.9]"),
        ([listing("b.pt", 1, PIXELS | {"slots": ["AX_FLUID_FS"]})], "slots ['AX_FLUID_FS']"),
        ([listing("b.pt", 1, PIXELS | {"rules": {"lat": "corner_x"}})], "older_rules ['side']"),
        ([listing("b.pt", 1, pool="cls_mean_focal")], "features cls_mean_focal"),
        ([listing("../b.pt", 1)], "outside its source"),
        ([listing("a.pt", 1)], "lists a file twice"),
        ([{"fold": 1}], "members.1.file"),
        ([], "lists 1 member, but `count` is 2"),
    ],
)
def test_a_manifest_that_contradicts_the_catalog(folder, others, cause):
    result = with_manifest(folder, listing("a.pt", 0), *others).lock()
    assert (result.exit_code, folder.lock_path.exists()) == (1, False)
    assert cause in result.stderr


def test_an_absent_manifest_is_named(folder):
    (with_manifest(folder).weights / "manifest.json").unlink()
    assert (
        f"net cannot be locked, because it has no file {folder.weights / 'manifest.json'}\n"
        in folder.lock().stderr
    )
