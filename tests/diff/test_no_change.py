"""Other ways to write the same ensemble."""

import copy
from random import Random

import pytest

from tests.diff.projects import CATALOG, diff, project, random_project, said


def shuffled(value, random):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}


def renamed(value, names):
    if isinstance(value, dict):
        return {names.get(key, key): renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, names) for item in value]
    return names.get(value, value)


def rewritten(old, random):
    new = copy.deepcopy(old)
    for roster in (new.spec, *new.spec.get("blends", {}).values()):
        random.shuffle(roster["families"])
        roster.setdefault("weights", dict.fromkeys(roster["families"], 1))
        for weights in (roster["weights"], *roster.get("per_finding", {}).values()):
            if isinstance(weights, dict):
                factor = random.choice([0.1, 1 / 3, 7, 1e-6, random.random()])
                weights.update({name: weight * factor for name, weight in weights.items()})
    inputs = list(CATALOG["inputs"])
    names = dict(zip(inputs, random.sample([*inputs, "aaa", "zzz"], len(inputs)), strict=True))
    names |= {"mine": "ours", "public": "mine", "inner": "part", "Baker's": "bakers"}
    new.spec, new.catalog = (shuffled(renamed(value, names), random) for value in (new.spec, new.catalog))
    new.others |= {
        name: "\ufeff# A comment.\r\n" + text.replace("\n", "\r\n") if name.endswith("yaml") else text
        for name, text in new.texts().items()
    }
    return new


@pytest.mark.parametrize("seed", range(60))
def test_order_names_comments_and_a_common_factor_are_no_change(seed):
    random = Random(seed)
    old = random_project(random)
    old = old.locked() if seed % 2 else old
    one = diff(old, rewritten(old, random))
    assert not one.changed, said(one)
    assert (one.added_minutes, one.weights) == (0, {})
    assert one.new_budget.cost.total == pytest.approx(one.old_budget.cost.total)


@pytest.mark.parametrize(
    "edits",
    [
        {"cap": 540, "trial": False, "max_failed": 0.01, "windows": {"gated80": 78}},
        {"weights": "per_member"},
        {"per_finding": {"ACL": ["coupled64", "gated80"]}},
        {"catalog.families.dino_base.view": "mirrored", "catalog.inputs.slots12.size": 224},
        {"catalog.inputs.alias": CATALOG["inputs"]["stack80"], "catalog.families.gated80.input": "alias"},
        {
            "catalog.families.gated80.checkpoints": [
                {"file": f"gated80_f{f}.pt", "fold": f} for f in (4, 2, 0, 1, 3)
            ]
        },
        {"catalog.families.gated80.like": "coupled64", "catalog.families.gated80.encoder": None},
        {"catalog.sources.mine.local": "./weights/"},
    ],
)
def test_defaults_spelled_out_and_edits_to_what_is_unused_are_no_change(edits):
    assert said(diff(project(), project().edited(edits))).startswith("knees no change")


def test_a_blends_weights_where_it_does_not_count_are_no_change():
    blends = {"inner": {"families": ["gated80", "dino_base"], "reducer": "prob"}}
    old = project("coupled64", blends=blends, per_finding={"ACL": ["inner"]})
    assert not diff(old, old.edited({"blends.inner.per_finding.MCL": ["gated80"]})).changed
    assert diff(old, old.edited({"blends.inner.per_finding.ACL": {"gated80": 2, "dino_base": 1}})).changed


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"cap": 300}, "cap 540 → 300"),
        ({"trial": True}, "TRIAL"),
        ({"name": "other-knees"}, "name knees → other-knees"),
        ({"max_failed": 0.05}, "max_failed 0.01 → 0.05"),
        ({"catalog.families.gated80.seconds_per_study": 1}, "seconds_per_study none → 1"),
        (
            {"families": ["twin", "coupled64"], "catalog.families.twin": {"like": "gated80"}},
            "twin renamed from gated80",
        ),
    ],
)
def test_a_change_that_no_prediction_feels_says_so(edits, words):
    one = diff(project(), project().edited(edits))
    assert one.changed
    assert not one.predictions_changed
    assert "same predictions" in said(one)
    assert words in said(one)


def test_locking_and_moving_locked_weights_keep_the_predictions():
    locked = project().locked()
    assert "every member: checkpoint pinned" in said(diff(project(), locked))
    moved = project().edited({"catalog.families.gated80.checkpoints": "new/gated80_f{fold}.pt"})
    for one in diff(project(), locked), diff(locked, moved.locked(lambda file: file.removeprefix("new/"))):
        assert one.changed
        assert not one.predictions_changed
