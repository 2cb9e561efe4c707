"""Families, inputs and sources."""

import pytest
import yaml

from kneec import InputError, load_catalog, load_spec
from kneec.base.files import DATA
from tests.support.small_catalog import SLOTS, STACK


def members(folder):
    return [(m.checkpoint.file, m.checkpoint.key, m.fold) for m in folder.plan().members]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"checkpoints": "f{fold}.pt", "folds": 2}, [("f0.pt", None, 0), ("f1.pt", None, 1)]),
        (
            {"checkpoints": ["run\\b.pt", {"file": "a.pt", "fold": 4}]},
            [("run/b.pt", None, None), ("a.pt", None, 4)],
        ),
        (
            {"checkpoints": [{"file": "all.pt", "key": "folds.{fold}"}], "folds": 2},
            [("all.pt", "folds.0", 0), ("all.pt", "folds.1", 1)],
        ),
        ({"checkpoints": [{"file": "f{fold}.pt", "fold": 3}], "folds": 5}, [("f3.pt", None, 3)]),
    ],
)
def test_checkpoints(folder, keys, expected):
    assert members(folder.family(**keys)) == expected


def test_a_manifest_is_counted_before_it_is_read(folder):
    folder.family(checkpoints={"manifest": "manifest.json", "count": 3})
    assert folder.plan().unpinned == ("net/0", "net/1", "net/2")
    assert "cannot find net until `kneec lock`" in folder.build().stderr


def test_like_copies_every_key_but_oof(folder):
    folder.family("base", windows=7, resolution=96, view="reversed", oof="base.csv", trained_on="folds.csv")
    folder.catalog(families={"net": {"like": "middle"}, "middle": {"like": "base", "windows": 5}})
    (net,), catalog = folder.plan().families, load_catalog(folder.catalog_path)
    assert (net.windows, net.resolution, net.view, net.members[0].name) == (5, 96, "reversed", "net/0")
    assert (catalog.entry("net").oof, catalog.entry("net").trained_on) == (None, "folds.csv")


def test_a_cycle_in_like(folder):
    problem = folder.catalog(families={"net": {"like": "other"}, "other": {"like": "net"}}).problem()
    assert "net -> other -> net" in problem.message
    assert problem.place.text.strip() == "like: other"


def test_equal_inputs_are_one_group_whatever_their_names(folder):
    folder.catalog(inputs={"twin": {**STACK, "crop_mm": 140.0}, "wider": {**STACK, "crop_mm": 141}})
    both = "families: [net, alpha]\nreducer: prob"
    assert [group.name for group in folder.family(input="twin").plan(both).groups] == ["stack15"]
    assert [group.name for group in folder.family(input="wider").plan(both).groups] == ["stack15", "wider"]


@pytest.mark.parametrize(
    ("input", "head", "windows", "images"),
    [
        ("stack15", "window_attention", 13, 13),
        ("stack15", "gated_attention", 13, 13),
        ("slots5", "window_attention", 3, 18),
        ("slots5", "gated_attention", 3, 18),
        ("slots5", "slot_attention", 3, 18),
        ("slots5", "token_attention", 5, 30),
    ],
)
def test_recipes_and_heads_that_combine(folder, input, head, windows, images):
    plan = folder.family(input=input, head=head).plan()
    (net,) = plan.families
    assert (net.windows, net.images(plan.groups[0].input), net.resolution) == (windows, images, 64)


def test_pooling_is_by_finding(folder):
    folder.family(input="slots5", head="slot_attention", pooling={"fracture": "max", "ACL": "top2"})
    assert folder.plan().families[0].pooling == ("top2", *["mean"] * 10, "max")


REFUSED = [
    ({"head": "slot_attention"}, "slot_attention cannot read input 'stack15'", "head"),
    ({"head": "token_attention"}, "token_attention cannot read input 'stack15'", "head"),
    ({"input": "slots2", "head": "slot_attention"}, "at least three slices", "head"),
    ({"input": "slots5", "windows": 4}, "at most 3", "windows"),
    ({"input": "slots5", "head": "token_attention", "windows": 3}, "takes all 5 slices", "windows"),
    ({"input": "slots5", "head": "token_attention", "view": "reversed"}, "none can be reversed", "view"),
    ({"pooling": {"ACL": "max"}}, "`pooling` has no meaning", "pooling"),
    ({"slot_prior": True}, "`slot_prior` has no meaning", "slot_prior"),
    ({"features": "cls_mean_focal"}, "`features` has no meaning", "features"),
    ({"options": {"width": 3}}, "`options` has no meaning", "options"),
    ({"head": "window_atention"}, "did you mean 'window_attention'?", "head"),
    ({"like": "alfa"}, "did you mean 'alpha'?", "like"),
    ({"head": None, "source": None}, "net lacks `head`, `source`", "net"),
    ({"checkpoints": "f{fold}.pt"}, "needs `folds`", "checkpoints"),
    ({"checkpoints": "f.pt", "folds": 5}, "`folds` is 5, but `checkpoints` names 1", "checkpoints"),
    ({"checkpoints": "f{fold:02d}.pt"}, "{fold:02d} is not filled in", "checkpoints"),
    ({"checkpoints": "f*.pt"}, "* is not filled in", "checkpoints"),
    ({"checkpoints": ["a.pt", "./a.pt"]}, "a.pt is listed twice", "checkpoints"),
    ({"checkpoints": "../a.pt"}, "lies outside its source", "checkpoints"),
    ({"checkpoints": "f{fold}.pt", "folds": 101}, "at most 100", "folds"),
    ({"checkpoints": [f"{n}_{{fold}}.pt" for n in range(11)], "folds": 100}, "at most 1,000", "checkpoints"),
    ({"encoder_weights": {"source": "public", "file": "net.pt"}}, "two different files", "file"),
    ({"seconds_per_study": 0}, "more than 0", "seconds_per_study"),
]


@pytest.mark.parametrize(("keys", "cause", "at"), REFUSED, ids=[case[1] for case in REFUSED])
def test_families_that_are_refused(folder, keys, cause, at):
    folder.catalog(inputs={"slots2": {**SLOTS, "slices": 2}}, sources={"public": {"dataset": "some/data"}})
    problem = folder.family(**keys).problem()
    assert cause in str(problem)
    assert problem.place.text.strip().startswith(f"{at}:")


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"inputs": {"stack15": {**STACK, "recipe": "stak"}}}, "did you mean 'stack'?"),
        ({"inputs": {"stack15": {**STACK, "span": [0.9, 0.1]}}}, "first number of a span must be lower"),
        ({"inputs": {"stack15": {**STACK, "slices": [9, 9]}}}, "`slices` must hold at least 5, not 2"),
        ({"inputs": {"slots5": {**SLOTS, "slots": [{"plane": "Axial"}]}}}, "did you mean 'axial'?"),
        ({"sources": {"mine": {"dataset": "a/b", "kernel": "a/b"}}}, "needs one place"),
        ({"sources": {"mine": {"model": "a/b"}}}, "FRAMEWORK/VARIATION/VERSION"),
        ({"references": {"gpt": "gpt.csv"}, "primary": ["gtp"]}, "unknown reference 'gtp'"),
        ({"families": {f"f{n}": {"oof": "f.csv"} for n in range(1000)}}, "must hold at most 1000"),
    ],
)
def test_other_mistakes_have_no_echo_in_the_families(folder, section, cause):
    with pytest.raises(InputError) as refusal:
        load_catalog(folder.catalog(**section).catalog_path)
    (problem,) = refusal.value.problems
    assert cause in str(problem)


def test_an_unquoted_fold_in_braces(folder):
    folder.catalog_path.write_text("families:\n  net: {like: base, checkpoints: f{fold}.pt}\n")
    assert "in quotes" in folder.problem().help


def test_a_family_with_only_oof_is_loaded_but_not_built(folder):
    folder.catalog(families={"net": {"oof": "oof/f{fold}.csv", "folds": 2}})
    assert load_spec(folder.spec()).catalog.oof_files("net") == {"oof/f0.csv": 0, "oof/f1.csv": 1}
    assert "can be scored but not built" in folder.problem().message


def test_references(folder):
    folder.catalog(references={"gpt": "~$gpt.csv", "opus": {"file": "opus.csv", "unmentioned": "negative"}})
    catalog = load_catalog(folder.catalog_path)
    assert catalog.primary == ["gpt", "opus"]
    assert [entry.unmentioned for entry in catalog.references.values()] == ["skip", "negative"]
    assert catalog.locate(catalog.references["gpt"].file) == folder.path / "~$gpt.csv"


def test_another_competition_needs_no_code(folder):
    facts = yaml.safe_load((DATA / "rsna_knee.yaml").read_text())
    facts |= {"slug": "hips", "findings": ["Labrum", "Cam"], "limit_minutes": 720}
    (folder.path / "hips.yaml").write_text(yaml.safe_dump(facts))
    plan = folder.catalog(competition="hips.yaml").plan("families: [alpha]\nreducer: prob")
    assert (list(plan.member_shares()), plan.cap) == (["Labrum", "Cam"], 720)
