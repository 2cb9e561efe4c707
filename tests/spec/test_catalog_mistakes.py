"""A new user's mistakes point at their own line, once, with advice that suits their case."""

import pytest

CATALOG = """\
inputs:
  stack: {recipe: stack, slices: [4, 3, 3, 2, 3], span: [0.1, 0.9], crop_mm: 140, size: 64}
  slots: {recipe: slots, slices: 5, span: [0.2, 0.8], crop_mm: 130, size: 64}
  arrays: {recipe: net.py:read}
  #inputs
sources:
  mine: {local: weights}
  #sources
families:
  a: {input: stack, encoder: resnet18, head: window_attention, windows: 12, source: mine,
      checkpoints: "a{fold}.pt", folds: 2}
  s: {input: slots, encoder: resnet18, head: slot_attention, slot_prior: true, source: mine,
      checkpoints: s.pt}
  #families
"""
OWN = "model: net.py:build, checkpoints: b.pt"
# A line of `families`, the text that the error points at, and words of its message and of its help.
FAMILIES = [
    ("{like: a, input: slots}", "slots", "b inherits `windows` and `head` from a", "`windows: 3` in b"),
    ("{like: a, input: arrays}", "arrays", "cannot read input 'arrays'", "its own `model`"),
    (f"{{like: a, input: arrays, {OWN}}}", "arrays", "b inherits `windows`", "add `windows: null` to b"),
    (f"{{like: s, input: arrays, {OWN}, windows: 2}}", "windows", "has no meaning in b", "remove it"),
    ("{like: s, input: stack}", "stack", "b inherits `head` from s", "recipe `slots`"),
    ("{like: s, head: window_attention}", "window_attention", "`slot_prior`", "add `slot_prior: false`"),
    ("{like: a, folds: null}", "null", "b inherits `checkpoints` from a", "`folds: 5`"),
    ("{like: s, folds: 5}", "5", "`checkpoints` names 1", "remove `folds`"),
    ("{like: [a, s]}", "like", "must be text", "one other family"),
    ("{extends: a}", "extends", "unknown key", "use `like`"),
    ("{like: a, weights: b.pt}", "weights", "unknown key", "with `checkpoints`"),
    ("{like: a, wheels: [x.whl]}", "wheels", "unknown key", "top level"),
    ("{like: a, source: runs/best}", "runs/best", "unknown source", "{local: runs/best}"),
    ("{like: a, input: net.py:read}", "net.py:read", "unknown input", "{recipe: net.py:read}"),
    ("{like: a, checkpoints: C:\\b.pt}", "C:\\b.pt", "outside its source", "under `sources`"),
    ("{like: a, folds: [0, 1]}", "folds", "whole number", "`folds: 5`"),
    ("{like: a, oof: [x.csv, y.csv]}", "oof", "`oof` must be a file name", "{fold}"),
    ("{like: a, model: nett.py:build}", "nett.py:build", "cannot read", "relative to the catalog"),
]


def write(folder, section, lines):
    (folder.path / "net.py").write_text("def build(): ...\ndef read(): ...\n")
    folder.catalog_path.write_text(CATALOG.replace(f"#{section}", lines))
    return folder


def spec(*names):
    return f"families: [{', '.join(names)}]\nreducer: prob\n"


@pytest.mark.parametrize(("entry", "marked", "message", "help"), FAMILIES, ids=[c[0] for c in FAMILIES])
def test_a_mistake_in_a_family_points_at_its_own_line(folder, entry, marked, message, help):
    problem = write(folder, "families", f"b: {entry}").problem(spec("b"))
    place = problem.place
    assert place.text.strip() == f"b: {entry}"
    assert place.text[place.column - 1 :][: place.width] == marked
    assert message in problem.message
    assert help in problem.help


@pytest.mark.parametrize(
    "entry",
    [
        f"{{like: a, input: arrays, {OWN}, windows: null}}",
        "{like: s, head: window_attention, slot_prior: false}",
        "{like: a, input: slots, windows: 3}",
    ],
)
def test_the_advice_for_an_inherited_key_works(folder, entry):
    assert write(folder, "families", f"b: {entry}").plan(spec("b")).families[0].name == "b"


@pytest.mark.parametrize(
    ("keys", "message"),
    [("options: {x: 1}", "has no meaning in p"), ("source: null", "p lacks"), ("input: x", "unknown input")],
)
def test_an_inherited_mistake_is_reported_once_and_names_its_heirs(folder, keys, message):
    lines = f"c: {{like: b}}\n  b: {{like: p}}\n  p: {{like: a, {keys}}}"
    problem = write(folder, "families", lines).problem(spec("c"))
    assert problem.place.text.strip().startswith("p:")
    assert message in problem.message
    assert "also affects b, c" in problem.message


def test_a_child_of_a_family_with_only_oof_hears_what_it_lacks(folder):
    problem = write(folder, "families", "p: {oof: p.csv}\n  b: {like: p}").problem(spec("b"))
    assert problem.message.startswith("b lacks `input`")


def test_a_child_that_kept_its_parents_checkpoints(folder):
    write(folder, "families", "b: {like: a}").spec(spec("a", "b"))
    said = folder.build().stderr
    assert "| " + "  b: {like: a}" in said
    assert "b inherits `checkpoints` from a" in said


@pytest.mark.parametrize(
    ("section", "line", "help"),
    [
        ("sources", "other: weights/", "{local: weights}"),
        ("sources", "other: {path: weights}", "with `local`"),
        ("inputs", "other: {recipe: net.py:read, from: arrays}", "either a `recipe`"),
        (
            "inputs",
            "other: {recipe: net.py:read, crop_mm: 1}",
            "include, options, planes, recipe, size, slices",
        ),
    ],
)
def test_a_mistake_in_an_input_or_a_source(folder, section, line, help):
    assert help in write(folder, section, line).problem(spec("a")).help


@pytest.mark.parametrize(
    ("text", "help"),
    [
        (spec("alpha") + "members: [0, 1]", "members: {a: [0, 2]}"),
        (spec("alpha") + "members: {alpha: 1}", "members: {a: [0, 2]}"),
        (spec("alpha") + "windows: 8", "windows: {a: 8}"),
        (spec("alpha") + "weights: [1]", "weights: {a: 2, b: 1}"),
        (spec("alpha") + "cap: 9h", "write minutes: 540"),
        (spec("alpha") + "findings: [ACL]", "inside a family of the catalog"),
        (spec("alpha/0"), "members: {alpha: [0]}"),
        ("families: {alpha: 2}\nreducer: prob", "in `weights`"),
    ],
)
def test_a_mistake_in_a_spec_shows_the_right_form(folder, text, help):
    assert help in folder.problem(text).help
