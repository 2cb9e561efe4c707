"""Sound tables in every form, and planted mistakes, all in one command on the real kernel."""

import json

import numpy as np
import pytest
import yaml

from tests.verify.project import FINDINGS, FOLDS, Project, causes, percentiles, sigmoid

SOUND = ["plain", "fp16", "rounded", "logits", "by_fold", "ranks", "fold_ranks", "specialist", "unordered"]
MISTAKES = {
    "permuted": ["findings"],
    "shifted": ["folds"],
    "from_one": ["folds"],
    "undeclared": ["logits"],
    "squashed": ["logits"],
    "ema": ["weights"],
    "mirrored": ["side"],
    "one_study": ["study"],
    "windows": ["windows"],
    "retrained": ["member"],
    "permuted_ranks": ["findings"],
    "crop": [],
    "crop_ranks": [],
    "normalised": [],
}
ORDER = [1, 2, 0, *range(3, 12)]


def add_sound_families(project):
    def logits(name, *weights, **keys):
        return project.held_out(project.family(name, *weights, **keys))

    project.sound_family("plain")
    noise = np.random.default_rng(1).normal(0, 0.0008, (len(project.folds), 12)).clip(-0.0024, 0.0024)
    project.write("fp16.csv", (sigmoid(logits("fp16")) + noise).clip(0, 1))
    project.write("rounded.csv", (sigmoid(logits("rounded")) + noise).clip(0, 1).round(2))
    project.write("logits.csv", logits("logits", oof={"file": "logits.csv", "logits": True}))
    values = sigmoid(logits("by_fold", oof="by_fold{fold}.csv"))
    for fold in range(FOLDS):
        project.write(f"by_fold{fold}.csv", values[fold::FOLDS], uids=project.studies.train[fold::FOLDS])
    project.write("ranks.csv", percentiles(sigmoid(logits("ranks")) + noise))
    values = logits("fold_ranks")
    for fold in range(FOLDS):
        values[fold::FOLDS] = percentiles(values[fold::FOLDS])
    project.write("fold_ranks.csv", values)
    own = [FINDINGS[5], FINDINGS[2]]
    project.write("specialist.csv", sigmoid(logits("specialist", project.new_weights(2), findings=own)), own)
    files = [f"unordered{fold}.safetensors" for fold in (2, 0, 1)]
    project.write("unordered.csv", sigmoid(logits("unordered", checkpoints=files, folds=None)))


def add_mistakes(project):
    def table(name, *weights, **options):
        return sigmoid(project.held_out(project.family(name, *weights), **options))

    def mirror(uid, pixels):
        return pixels[..., ::-1] if project.studies.sides[uid] == "right" else pixels

    project.write("permuted.csv", table("permuted")[:, ORDER])
    project.write("permuted_ranks.csv", percentiles(table("permuted_ranks"))[:, ORDER])
    project.write("shifted.csv", table("shifted", shift=1))
    project.write("from_one.csv", table("from_one"), folds=project.folds + 1)
    project.write("undeclared.csv", project.held_out(project.family("undeclared")))
    project.sound_family("squashed", options={"squashes": True})
    model, ema = project.new_weights(), project.new_weights()
    saved = [
        {
            f"{key}.{name}": tensor
            for key, state in (("model", a), ("ema", b))
            for name, tensor in state.items()
        }
        for a, b in zip(model, ema, strict=True)
    ]
    project.family("ema", model, saved, checkpoints={"file": "ema{fold}.safetensors", "key": "model"})
    project.write("ema.csv", sigmoid(project.held_out(ema)))
    project.write("mirrored.csv", table("mirrored", edit=mirror))
    # A short table, so that the odd study is sure to be run.
    values = table("one_study")[:9]
    values[4] = values[7]
    project.write("one_study.csv", values, uids=project.studies.train[:9])
    project.write("windows.csv", table("windows", windows=5))
    weights = project.family("retrained")
    project.write("retrained.csv", sigmoid(project.held_out([*weights[:2], project.new_weights()[0]])))
    project.write("crop.csv", table("crop", crop=130))
    project.write("crop_ranks.csv", percentiles(table("crop_ranks", crop=130)))
    project.write("normalised.csv", table("normalised", edit=lambda _, pixels: 1.05 * pixels))
    project.write("flat.csv", table("flat", project.new_weights(spread=0.003), crop=130))


@pytest.fixture(scope="module")
def run(studies, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mistakes"), studies)
    add_sound_families(project)
    add_mistakes(project)
    project.family("no_table", oof=None)
    project.spec(windows={"windows": 5})
    before = {path: path.read_bytes() for path in project.root.rglob("*.*")}
    result = project.verify("--format", "json")
    assert result.exit_code == 1 and result.stdout, result.stderr
    report = json.loads(result.stdout)
    return project, report, {each["name"]: each for each in report["results"]}, before


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_table_passes(run, name):
    _, report, results, _ = run
    assert results[name]["verdict"] == "pass", results[name]
    assert len(results[name]["findings"]) == (2 if name == "specialist" else 12)
    assert report["verification"][name]["verified"]


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught_and_named_only_where_the_evidence_shows_it(run, name):
    _, report, results, _ = run
    assert results[name]["verdict"] == "mismatch"
    assert causes(results[name]) == MISTAKES[name]
    assert not report["verification"][name]["verified"]


def test_a_model_that_hardly_varies_does_not_pass_on_a_wrong_crop(run):
    flat = run[2]["flat"]
    assert flat["largest_difference"] < flat["tolerance"]
    assert (flat["verdict"], flat["causes"]) == ("inconclusive", [])


def test_each_study_is_run_by_the_member_that_held_it_out(run):
    project, report, results, _ = run
    folds = dict(zip(project.studies.train, project.folds.tolist(), strict=True))
    assert all(
        each["members"] == [f"plain/{folds[uid]}"] for uid, each in results["plain"]["studies"].items()
    )
    assert results["plain"]["largest_difference"] < 1e-5
    assert min(each["correlation"] for each in results["plain"]["findings"].values()) > 0.9999
    assert report["studies"].items() <= project.studies.sides.items()
    assert (report["format"], list(report["skipped"])) == (1, ["no_table"])
    assert project.studies.train[4] in results["one_study"]["causes"][0]["text"]


def test_nothing_is_written_but_the_record(run):
    project, *_, before = run
    after = {path: path.read_bytes() for path in project.root.rglob("*.*")}
    assert after.pop(project.root / "catalog.verified")
    assert after == before


def test_the_suggested_lines_correct_the_mistakes(run, project):
    original, _, results, _ = run
    for name in ("permuted", "permuted_ranks", "shifted", "undeclared", "ema", "windows"):
        for path in (original.root / f"{name}.csv", *original.root.glob(f"weights/{name}?.*")):
            (project.root / path.relative_to(original.root)).write_bytes(path.read_bytes())
        project.families[name] = original.families[name]
        project.edit(name, **yaml.safe_load(results[name]["causes"][0]["catalog_line"]))
    result = project.verify()
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith("entry: the kernel reproduces 6 of 6 tables")
    assert set(project.status().values()) == {True}
