"""Each local command opens the project that kneec 0.1.0 wrote, and loses nothing of it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import kneec
from kneec import load_catalog
from kneec.ledger import read_ledger
from kneec.render.builds import built_specs
from kneec_runtime.plan import Plan, digest
from kneec_runtime.training import StudyDataset, read_plan
from tests.support.banks import plain_values, run
from tests.support.git import commit

pytestmark = pytest.mark.usefixtures("project")


def succeeds(line):
    result = run(*line.split())
    assert result.exit_code == 0, result.output
    return result


def read_json(path):
    return json.loads(Path(path).read_bytes())


def leaves(value, keys=()):
    """Every value in nested mappings, by its keys."""
    if not isinstance(value, dict):
        return {keys: value}
    return {path: leaf for key, item in value.items() for path, leaf in leaves(item, (*keys, key)).items()}


def assert_pushed_plans_are_recognised():
    pushed = {entry.spec: entry.plan for entry in read_ledger(Path("catalog.yaml"))}
    assert pushed.keys() == {"scored.yaml", "running.yaml"}
    assert {spec: kneec.load_spec(spec).plan().sha256 for spec in pushed} == pushed


def test_a_spec_gives_the_plan_that_was_pushed():
    assert_pushed_plans_are_recognised()


@pytest.mark.parametrize("folder", ["runs/kaggle/scored/v1", "runs/finished-oof", "on_kaggle"])
def test_a_stored_plan_has_the_hash_that_its_receipt_names(folder):
    plan = Plan.model_validate_json(Path(folder, "plan.json").read_bytes())
    assert plan.sha256 == read_json(f"{folder}/receipt.json")["plan"]


def test_build_knows_its_own_folders(project):
    succeeds("build scored.yaml")
    assert built_specs() == {name: project / f"{name}.yaml" for name in ("running", "scored")}


def test_plan_prices_the_catalog_as_the_release_did_apart_from_a_copied_price():
    minutes = json.loads(succeeds("plan scored.yaml --format json").stdout)["minutes"]
    planned = read_ledger(Path("catalog.yaml"))[0].planned_terms
    # vit copies resnet's `seconds_per_study` with a third of its windows, which the release priced in full.
    assert minutes["gpu"] == pytest.approx(planned["gpu"] * (2 + 1 / 3) / 3, abs=1e-3)


def test_only_what_the_user_timed_counts_as_measured():
    profile = load_catalog(Path("catalog.yaml")).profile
    copied = (profile.slow_day, profile.weights_mb_per_second, profile.host_gib, profile.gpu_gib)
    assert {figure.basis for figure in copied} == {"published"} and profile.slow_day.value == 1.34
    assert profile.start_seconds.basis == "measured"


def test_calibrate_reads_the_receipt_and_adds_to_the_profile():
    def timings():
        encoders = yaml.safe_load(Path("profile.yaml").read_text(encoding="utf-8"))["encoders"]
        return [encoders[key]["value"] for key in ("test_resnet@32", "test_vit@32")]

    released = timings()
    succeeds("calibrate scored.yaml --from runs/finished-oof/receipt.json")
    assert timings() == pytest.approx(released)


def test_diff_finds_the_locked_weights_and_tables_unchanged(project):
    commit(project)
    assert "0 specs affected, 3 unchanged" in succeeds("diff --base main").stdout
    assert "macro AUC" in succeeds("diff HEAD:scored.yaml selected.yaml").stdout


def test_score_reads_the_tables_and_knows_the_selected_spec():
    labels = plain_values("data/train.csv")
    shown = succeeds("score own resnet vit selected.yaml").stdout
    for family in "own", "resnet", "vit":
        assert f"{roc_auc_score(labels, plain_values(f'runs/finished-oof/oof_{family}.csv')):.4f}" in shown
    assert "fitted" in shown


def test_report_select_and_status_recognise_the_submitted_spec():
    succeeds("report")
    rows = re.findall(r"<tr>.*?</tr>", Path("report.html").read_text(encoding="utf-8"), re.DOTALL)
    (row,) = (row for row in rows if "scored v1" in row)
    blend = [plain_values(f"runs/finished-oof/oof_{name}.csv") for name in ("resnet", "resnet", "vit", "own")]
    assert f"{roc_auc_score(plain_values('data/train.csv'), np.mean(blend, axis=0)):.4f}" in row
    # Only the submitted spec can tell `select` that these inputs have been scored.
    assert "had 3 of the catalog's 3 families" in succeeds("select --inputs tried -o again.yaml").output
    listed = succeeds("status --all").stdout
    assert all(name in listed for name in ("scored", "running", "0.5"))


def test_locking_again_loses_nothing_and_keeps_the_plans():
    released = leaves(read_json("catalog.lock"))
    succeeds("lock")
    now = leaves(read_json("catalog.lock"))
    assert {keys: now.get(keys) for keys in released} == released
    assert_pushed_plans_are_recognised()


def test_the_interrupted_oof_run_resumes_and_predicts_as_the_release_did(project):
    """This also runs the released example plug-ins, unchanged."""
    journal = Path("runs/scored-oof/oof.journal")
    text = journal.read_text().replace("/PROJECT", str(project))
    journal.write_text(text)
    released = {path: plain_values(path) for path in Path("oof").iterdir()}
    succeeds("run scored.yaml --data data --oof --force --devices cpu")
    assert read_json("runs/scored-oof/receipt.json")["resumed"] == text.count("\n") - 1 > 0
    for path, values in released.items():
        assert plain_values(path) == pytest.approx(values, abs=1e-4), path
    with np.load("runs/finished-oof/members.npz") as then, np.load("runs/scored-oof/members.npz") as now:
        assert all(np.array_equal(then[name], now[name]) for name in ("studies", "members", "findings"))
        assert now["predictions"] == pytest.approx(then["predictions"], abs=1e-4, nan_ok=True)


def released_cache_file(root):
    """Where 0.1.0 cached the first study. Both names hold the data's path, so they cannot be frozen."""
    (stack,) = (g["input"] for g in read_json("build/scored/plan.json")["groups"] if g["name"] == "stack")
    rows = ", ".join(
        f"SeriesRow(uid='2.25.100.{number}', plane='{plane}', fluid=True, fat_suppressed=True)"
        for number, plane in enumerate(["sagittal", "coronal", "axial"], 1)
    )
    study = f"StudyRef(uid='2.25.100', folder={root / 'train_series/2.25.100'!r}, series=({rows}))"
    folder = digest("\n".join(["1", str(root), json.dumps(stack, separators=(",", ":"))]))
    return Path("cache", folder[:16], f"{digest(study)[:24]}.npz")


def test_training_reads_the_cache_which_holds_the_pixels_of_today(project):
    plan = read_plan("build/scored/plan.json")
    (frozen,) = Path("cache").glob("*/*.npz")
    with np.load(frozen) as saved:
        arrays = dict(saved)
    assert np.array_equal(StudyDataset(plan, "resnet", "data").volume(0).pixels, arrays["pixels"])
    # Inverted pixels can come only from the cache.
    inverted, cached = 255 - arrays["pixels"], released_cache_file(project / "data")
    cached.parent.mkdir()
    np.savez(cached, **arrays | {"pixels": inverted})
    assert np.array_equal(StudyDataset(plan, "resnet", "data", cache="cache").volume(0).pixels, inverted)
