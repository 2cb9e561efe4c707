"""Any edit that can change a prediction is a change."""

import copy
from random import Random

import numpy as np
import pytest

from kneec.spec.catalog_schema import FamilyEntry
from kneec.spec.input_schema import PluginInputEntry
from kneec.spec.spec_schema import BlendEntry
from kneec_runtime.blend import blend_members
from kneec_runtime.plan import SlotsInput, StackInput
from tests.diff.projects import CATALOG, PAIR, diff, project, random_project, said

EVERY = project(*CATALOG["families"])
EDITS = {
    "families.coupled64_seed2.like": ("gated80", "head window_attention → gated_attention"),
    "families.coupled64.input": ("stack80", "input stack64 → stack80"),
    "families.gated80.encoder": ("resnet50", "encoder coatnet_rmlp_2_rw_384 → resnet50"),
    "families.gated80.head": ("window_attention", "head gated_attention → window_attention"),
    "families.gated80.resolution": (336, "resolution 384 → 336"),
    "families.gated80.windows": (77, "windows 78 → 77"),
    "families.gated80.view": ("reversed", "view plain → reversed"),
    "families.gated80.source": ("public", "from weights → dataset kneec-tests/weights"),
    "families.gated80.checkpoints": ("v2_f{fold}.pt", "gated80/3: checkpoint gated80_f3.pt → v2_f3.pt"),
    "families.gated80.folds": (4, "loses gated80/4 (gated80_f4.pt)"),
    "families.gated80.rename": ({"net.": ""}, "rename"),
    "families.gated80.encoder_weights": ({"source": "public", "file": "e.pt"}, "encoder_weights none → e.pt"),
    "families.dino_base.features": ("cls_mean_focal", "features cls_mean → cls_mean_focal"),
    "families.dino_base.slot_prior": (True, "slot_prior false → true"),
    "families.dino_base.pooling": ({"ACL": "max"}, "pooling mean → max in ACL"),
    "families.own.model": ("net.py:other", "plug-in function build → other"),
    "families.own.options": ({"depth": 2}, "plug-in options.depth none → 2"),
    "families.own.include": (["sizes.json"], "sizes.json"),
    "inputs.crop.include": (["*.json"], "sizes.json"),
    "families.own.findings": (["MCL", "ACL"], "findings"),
    "families.own.ignore": (["aux."], "ignore"),
    "families.own.extra_files": ({"table": "table.pt"}, "table.pt"),
    "families.gated80.route": ("fp32", "route none → fp32"),
    "families.own.checkpoints": ([{"file": "a.pt", "key": "ema"}, "b.pt"], "a.pt → a.pt:ema"),
    "inputs.stack64.slices": ([14, 18, 12, 8, 12], "slices [18, 14, 12, 8, 12] → [14, 18, 12, 8, 12]"),
    "inputs.stack64.span": ([0.02, 0.9801], "span [0.02, 0.98] → [0.02, 0.9801]"),
    "inputs.stack64.crop_mm": (141, "crop_mm 140 → 141"),
    "inputs.slots12.size": (224, "size 336 → 224"),
    "inputs.slots12.slots": ([{"plane": "axial"}], "sagittal -fluid -fat_suppressed] → [axial]"),
    "inputs.slots12.older_rules": (["side"], 'older_rules [] → ["side"]'),
    "inputs.crop.recipe": ("crop.py:other", "plug-in function read → other"),
    "inputs.crop.planes": (["axial", "coronal"], "planes"),
    "inputs.crop.options": ({"flip": None}, "plug-in options.flip"),
    "sources.mine.local": ("other", "from weights → other"),
    "sources.public.dataset": ("kneec-tests/newer", "kneec-tests/weights → dataset kneec-tests/newer"),
}


@pytest.mark.parametrize("key", EDITS)
def test_a_catalog_edit_is_a_change_both_ways(key):
    value, words = EDITS[key]
    new = EVERY.edited({f"catalog.{key}": value})
    forward, back = diff(EVERY, new), diff(new, EVERY)
    assert forward.predictions_changed
    assert back.predictions_changed
    assert words in said(forward)
    assert forward.added_minutes == pytest.approx(-back.added_minutes)


def test_those_edits_cover_every_key_that_reaches_a_prediction():
    def edited(section):
        return {key.split(".")[-1] for key in EDITS if key.startswith(section)}

    assert FamilyEntry.model_fields.keys() - edited("families") == {"oof", "trained_on", "seconds_per_study"}
    for model in StackInput, SlotsInput, PluginInputEntry:
        assert model.model_fields.keys() <= edited("inputs")
    assert BlendEntry.model_fields.keys() == {"families", "reducer", "fold_reducer", "weights", "per_finding"}


def submission(side):
    """What the kernel's own blend makes of made-up member predictions."""
    members = {
        family.name: np.random.default_rng([*name.encode(), family.windows]).random(
            (len(family.members), 9, 12)
        )
        for name, family in side.families.items()
    }
    return blend_members(side.plan.blends, members)


def nudged(old, random):
    """One small edit to one roster, which may or may not matter."""
    new = copy.deepcopy(old)
    roster = random.choice([new.spec, *new.spec.get("blends", {}).values()])
    names = roster["families"]
    key = random.choice(["reducer", "fold_reducer", "weights", "per_finding", "families"])
    if key.endswith("reducer"):
        roster[key] = random.choice(["prob", "rank", "logit"])
    elif key == "weights":
        typed = roster[key] if isinstance(roster.get(key), dict) else dict.fromkeys(names, 1)
        roster[key] = typed | {names[0]: typed[names[0]] * 1.000001}
    elif key == "per_finding":
        roster.setdefault(key, {})[random.choice(["ACL", "Effusion"])] = random.sample(names, 1)
    elif unused := sorted(CATALOG["families"].keys() - set(names)):
        roster["families"] = [*names, random.choice(unused)]
        roster.pop("weights", None)
    return new


def test_whatever_moves_the_kernels_own_blend_is_a_change():
    random, moved = Random(0), 0
    for _ in range(100):
        old = random_project(random)
        one = diff(old, nudged(old, random))
        if not np.allclose(submission(one.old), submission(one.new), rtol=0, atol=1e-12):
            moved += 1
            assert one.predictions_changed, (one.old.spec.file, one.new.spec.file)
    assert 50 < moved < 100


def test_equal_overall_weights_through_another_tree_are_a_change():
    old = project(*PAIR, "dino_base", reducer="rank", weights={"gated80": 1, "coupled64": 1, "dino_base": 2})
    new = project(
        "inner", "dino_base", reducer="rank", blends={"inner": {"families": PAIR, "reducer": "rank"}}
    )
    one = diff(old, new)
    assert one.predictions_changed
    assert one.weights == {}


def test_new_bytes_under_an_old_name_are_a_change():
    one = diff(project().locked(), project().locked(lambda file: file.replace("gated80_f2", "retrained")))
    assert one.predictions_changed
    assert one.members.changed == ["gated80/2"]
    assert "gated80/2: checkpoint sha256" in said(one)


def test_losing_the_lock_is_a_change():
    assert diff(project().locked(), project()).predictions_changed


def test_a_locked_familys_new_geometry_is_shown_with_the_refusal():
    old = project().locked()
    text = said(diff(old, old.edited({"catalog.inputs.stack80.crop_mm": 150})))
    assert "! cannot be built: gated80's weights were locked with another input geometry" in text
    assert "kneec lock --accept-geometry gated80" in text
    assert "~ stack80 crop_mm 140 → 150" in text
    assert "knock-on effects ~ gated80 its input changes (follows from the edit to stack80)" in text


@pytest.mark.parametrize("file", ["net.py", "crop.py"])
def test_an_edit_to_a_plug_in_is_shown_line_by_line(file):
    new = project("own")
    new.others[file] = new.others[file].replace("return 1", "return 2")
    one = diff(project("own"), new)
    assert one.predictions_changed
    assert f"plug-in {file}: " in said(one)
    assert "- return 1 + return 2" in said(one)


def test_direct_edits_stand_apart_from_what_follows():
    def causes(old, edits):
        return {(c.subject, c.field): c.because for c in diff(old, old.edited(edits)).changes}

    assert causes(
        project("coupled64", "coupled64_seed2"), {"catalog.families.coupled64.view": "mirrored"}
    ) == {
        ("coupled64", "view"): None,
        ("coupled64_seed2", "view"): "being like coupled64",
    }
    assert causes(project(*PAIR, "own"), {"weights": {"gated80": 1, "coupled64": 1, "own": 2}}) == {
        ("own", "weight"): None,
        ("gated80", "weight"): "the other weights",
        ("coupled64", "weight"): "the other weights",
    }
    assert causes(project("dino_base"), {"catalog.inputs.slots12.slices": 11}) == {
        ("slots12", "slices"): None,
        ("dino_base", "input"): "the edit to slots12",
        ("dino_base", "windows"): "the input",
    }
