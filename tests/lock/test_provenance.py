"""Weights, splits and OOF tables stay tied together, in every command that relies on them."""

import json
import shutil

import numpy as np
import pytest
import torch

from kneec import InputError, load_catalog, load_spec
from kneec.base.files import file_sha256
from kneec.workflows.run.oof import check_oof_targets, save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.engine.recorder import new_receipt
from kneec_runtime.plan.receipt import MemberRecord
from tests.models.small import FINDINGS
from tests.support.fingerprints import fingerprint_of
from tests.support.small_catalog import STACK, command
from tests.support.wheels import write_wheel

NET = {"checkpoints": "net_f{fold}.pt", "folds": 2, "oof": "net.csv", "trained_on": "folds.csv"}
OTHER = NET | {"checkpoints": "other_f{fold}.pt", "oof": "other.csv"}
FOLDS = np.arange(60) % 2
TRUTH = np.random.default_rng(0).integers(0, 2, (60, 12))


def write(path, header, values, order=range(60)):
    rows = [["StudyInstanceUID", *header], *([f"1.2.{row}", *np.ravel(values[row])] for row in order)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def predict(folder, file="net.csv", seed=1):
    write(folder.path / file, FINDINGS, 0.3 * TRUTH + 0.7 * np.random.default_rng(seed).random(TRUTH.shape))


@pytest.fixture
def project(folder):
    write(folder.path / "truth.csv", FINDINGS, TRUTH)
    write(folder.path / "folds.csv", ["fold"], FOLDS)
    predict(folder)
    return folder.catalog(references={"truth": "truth.csv"}, study_folds="folds.csv").family(**NET).train()


def refusal(folder):
    """What `score` refuses the spec with; empty if it scores it."""
    result = command("score", folder.spec_path)
    return result.stderr if result.exit_code else ""


def oof_plan(folder):
    return task_plan(load_spec(folder.spec_path), "oof")


def as_released(folder):
    """Leaves in the lock only what 0.1.0 wrote."""
    lock = json.loads(folder.lock_path.read_text())
    for entry in lock["families"].values():
        for key in ("weights", "split", "oof_origins", "model_fingerprint"):
            entry.pop(key, None)
        entry["geometry"].pop("code_fingerprint", None)
    folder.lock_path.write_text(json.dumps(lock))


CHANGES = {
    "weights": lambda folder: folder.retrain("net_f0.pt"),
    "windows": lambda folder: folder.family(**NET, windows=3),
    "view": lambda folder: folder.family(**NET, view="mirrored"),
    "geometry": lambda folder: folder.catalog(inputs={"stack15": STACK | {"crop_mm": 100}}),
}


@pytest.mark.parametrize("aspect", CHANGES)
def test_a_table_is_stale_after_a_change_until_it_is_accepted(aspect, project):
    project.lock()
    assert not refusal(project)
    CHANGES[aspect](project)
    for _ in range(3):  # before the next lock, after it, and after another
        assert f"net.csv is stale: it was made before a change of {aspect}" in refusal(project)
        assert "its OOF table is now refused" in project.lock("--accept-geometry", "net").stdout
    assert project.lock("--accept-oof", "net").exit_code == 0
    assert not refusal(project)


def test_a_table_that_is_made_again_is_current_and_the_old_one_stays_stale(project):
    project.lock()
    old = (project.path / "net.csv").read_bytes()
    project.retrain("net_f0.pt").lock()
    predict(project, seed=2)
    assert not refusal(project)
    project.lock()
    assert not refusal(project)
    (project.path / "renamed.csv").write_bytes(b"\xef\xbb\xbf" + old.replace(b"\n", b"\r\n"))
    project.family(**NET | {"oof": "renamed.csv"}).lock()
    assert "is stale" in refusal(project)


def test_sorting_a_stale_table_does_not_make_it_new(project):
    project.lock()
    header, *rows = (project.retrain("net_f0.pt").path / "net.csv").read_text().splitlines()
    (project.path / "net.csv").write_text("\n".join([header, *rows[::-1]]))
    for _ in range(2):
        assert "is stale" in refusal(project)
        project.lock()


def test_only_a_wheel_that_the_family_can_load_makes_its_table_stale(project):
    project.lock()
    write_wheel(project.path / "wheels", {"voxels.py": ""})
    assert not refusal(project.catalog(wheels=["wheels"]))
    write_wheel(project.path / "wheels", {"einops.py": ""}, "einops-0.1-py3-none-any.whl")
    assert "before a change of wheels" in refusal(project)


def test_each_folds_table_stands_for_that_folds_member(project):
    scores = np.random.default_rng(3).random(TRUTH.shape)
    for fold in (0, 1):
        write(project.path / f"oof{fold}.csv", FINDINGS, scores, range(fold, 60, 2))
    project.family(**NET | {"oof": "oof{fold}.csv"}).lock()
    assert "oof1.csv is stale" in refusal(project.retrain("net_f1.pt"))
    write(project.path / "oof1.csv", FINDINGS, scores**2, range(1, 60, 2))
    assert not refusal(project)


def test_saving_the_same_weights_again_keeps_the_table_and_the_guards(project):
    project.lock()
    for path in project.weights.iterdir():
        torch.save({"net": torch.load(path)["model"]}, path)
    project.catalog(inputs={"stack15": STACK | {"crop_mm": 100}})
    assert "another input geometry" in project.lock().stderr
    assert "took the weights under `net`" in project.catalog(inputs={"stack15": STACK}).lock().stdout
    assert not refusal(project)


def test_a_released_lock_opens_and_still_notices_retraining(project):
    project.lock()
    as_released(project)
    assert not refusal(project)
    assert "change of weights" in refusal(project.retrain("net_f0.pt"))
    project.lock()
    assert "change of weights" in refusal(project)


def test_select_report_and_diff_pass_over_a_stale_table(project):
    predict(project, "other.csv", seed=2)
    project.family("other", **OTHER).train().lock()
    project.retrain("net_f0.pt")
    selected = command("select", project.catalog_path, "--format", "json")
    assert json.loads(selected.stdout)["families"] == ["other"]
    reported = command("report", project.catalog_path, "-o", project.path / "report.html")
    assert "is stale" in reported.output + (project.path / "report.html").read_text()
    (project.path / "both.yaml").write_text("families: [net, other]\nreducer: prob\n")
    compared = command("diff", project.spec_path, project.path / "both.yaml", "--format", "json").stdout
    assert json.loads(compared)["auc"] is None
    assert "is stale" in compared


def test_a_split_is_locked_by_its_contents(project):
    project.lock()
    write(project.path / "folds.csv", ["fold", "site"], np.c_[FOLDS, FOLDS + 7], reversed(range(60)))
    assert len(oof_plan(project).task.folds) == 60
    write(project.path / "folds.csv", ["fold"], np.arange(60) // 30)
    for _ in range(2):
        with pytest.raises(InputError, match="is not the split that net's weights were locked with"):
            oof_plan(project)
        assert "is not the split" in refusal(project)
        assert "--accept-split net" in project.lock().stderr
    assert project.lock("--accept-split", "net").exit_code == 0
    assert len(oof_plan(project).task.folds) == 60
    assert not refusal(project)


def test_a_new_split_needs_all_weights_to_be_new(project):
    project.lock()
    write(project.path / "folds.csv", ["fold"], np.arange(60) // 30)
    for file, status in (("net_f0.pt", 1), ("net_f1.pt", 0)):
        assert project.retrain(file).lock().exit_code == status
    assert len(oof_plan(project).task.folds) == 60


def test_the_split_outlives_trained_on_and_the_family(project):
    project.lock()
    project.family(**NET | {"trained_on": None}).lock()
    project.content["families"] = {"teammate": {"oof": "absent.csv"}}
    project.catalog().lock()
    write(project.path / "folds.csv", ["fold"], np.arange(60) // 30)
    project.family(**NET)
    with pytest.raises(InputError, match="is not the split"):
        oof_plan(project)


def test_score_refuses_a_family_that_was_trained_on_another_split(project):
    write(project.path / "theirs.csv", ["fold"], np.arange(60) // 30)
    assert "trained on another split" in refusal(project.family(**NET | {"trained_on": "theirs.csv"}))


def test_trained_on_is_inherited_only_within_a_source(project):
    project.content["sources"]["public"] = {"dataset": "someone/weights"}
    families = {"seed2": {"like": "net", "source": "mine"}, "theirs": {"like": "net", "source": "public"}}
    catalog = load_catalog(project.catalog(families=families).catalog_path)
    assert [catalog.entry(name).trained_on for name in families] == ["folds.csv", None]


def test_a_run_ties_its_tables_to_what_it_ran_without_any_lock(project):
    (project.path / "out").mkdir()
    predict(project, "out/oof_net.csv", seed=2)
    save_oof(load_spec(project.spec_path), project.path / "out", force=True)
    assert not refusal(project)
    assert "change of windows" in refusal(project.family(**NET, windows=3))
    write(project.path / "folds.csv", ["fold"], np.arange(60) // 30)
    with pytest.raises(InputError, match="is not the split"):
        oof_plan(project)


@pytest.mark.parametrize("duplicate", [shutil.copy, lambda a, b: torch.save(torch.load(a)["model"], b)])
@pytest.mark.parametrize(("file", "member"), [("net_f1.pt", "net/1"), ("other_f1.pt", "other/1")])
def test_lock_refuses_the_same_weights_twice(file, member, duplicate, project):
    project.family("other", **OTHER).train()
    duplicate(project.weights / "net_f0.pt", project.weights / file)
    result = project.lock()
    assert result.exit_code == 1
    assert f"net/0 and {member} are the same calculation" in result.stderr
    assert member in project.plan("families: all\nreducer: prob").unpinned
    assert (project.train().lock().exit_code, refusal(project)) == (0, "")


def test_a_second_name_for_a_model_is_refused_only_beside_the_first(project):
    project.family("again", **NET).family("mirror", **NET | {"oof": None}, view="mirrored")
    assert project.lock().exit_code == 0
    project.spec("families: [again, mirror]\nreducer: prob")
    assert project.build().exit_code == 0
    project.spec("families: [net, again]\nreducer: prob")
    assert "are the same calculation" in project.build().stderr
    assert "the same model" in refusal(project)


@pytest.mark.parametrize("table", ["net.csv", "copy.csv"])
@pytest.mark.parametrize("entry", [OTHER, {}])
def test_different_models_cannot_share_a_table(entry, table, project):
    shutil.copy(project.path / "net.csv", project.path / "copy.csv")
    project.family("other", **OTHER).train()
    project.content["families"]["other"] = (entry and project.content["families"]["other"]) | {"oof": table}
    project.catalog().spec("families: [net, other]\nreducer: prob")
    assert "have the same OOF table, but are not the same model" in refusal(project)
    assert "have the same OOF table" in project.lock().stderr


def test_the_fingerprint_follows_weights_and_settings_but_not_names_or_locking(project):
    def fingerprint(name="net"):
        catalog = load_catalog(project.catalog_path)
        return fingerprint_of(catalog, catalog.families[name])

    seen = [fingerprint()]
    project.family("again", **NET, seconds_per_study=2).lock()
    assert fingerprint() == fingerprint("again") == seen[0]
    for change in CHANGES.values():
        change(project)
        seen.append(fingerprint())
    assert len(set(seen)) == len(seen)


def test_the_geometry_guard_outlives_a_family_that_is_commented_out(project):
    project.lock()
    project.content["families"] = {"teammate": {"oof": "absent.csv"}}
    assert project.catalog().lock().exit_code == 0
    project.catalog(inputs={"stack15": STACK | {"crop_mm": 100}}).family(**NET)
    assert "crop_mm 140.0 -> 100.0" in project.build().stderr
    assert "crop_mm 140.0 -> 100.0" in project.lock().stderr


def test_a_comment_in_a_recipe_is_not_geometry(project):
    (plugin := project.path / "crop.py").write_text("def read(study, settings):\n    return 1\n")
    own = {"recipe": "crop.py:read", "slices": [4, 4], "size": 64}
    project.catalog(inputs={"stack15": own}).lock()
    as_released(project)
    assert (project.build().exit_code, refusal(project), project.lock().exit_code) == (0, "", 0)
    plugin.write_text('def read(study,settings):\n    """Reads."""\n    return 1  # one\n')
    project.catalog(inputs={"stack15": own | {"planes": ["axial", "coronal"]}})
    assert (project.build().exit_code, refusal(project), project.lock().exit_code) == (0, "", 0)
    plugin.write_text("def read(study, settings):\n    return 2\n")
    assert "change of geometry" in refusal(project)
    assert "geometry: code" in project.lock().stderr


def test_a_run_that_saved_no_table_leaves_the_old_one_stale(project):
    project.lock()
    project.retrain("net_f0.pt")
    (project.path / "out").mkdir()
    write(project.path / "out/oof_net.csv", FINDINGS, TRUTH, order=())
    assert save_oof(load_spec(project.spec_path), project.path / "out", force=True) == {}
    assert "is stale" in refusal(project)


@pytest.mark.parametrize("leftover", [{"logits": True}, {"columns": "pred_{finding}"}])
def test_a_run_does_not_start_if_its_table_would_be_read_as_another_kind(project, leftover):
    project.family(**NET | {"oof": {"file": "new.csv", **leftover}})
    with pytest.raises(InputError, match="remove `columns` and `logits` from"):
        check_oof_targets(load_spec(project.spec_path), force=False)


def test_a_table_is_not_tied_to_weights_that_were_retrained_during_its_run(project):
    (output := project.path / "out").mkdir()
    predict(project, "out/oof_net.csv", seed=2)
    receipt, files = new_receipt(oof_plan(project)), sorted(project.weights.iterdir())
    receipt.members = [
        MemberRecord(name=f"net/{i}", hashes={f.name: file_sha256(f)}) for i, f in enumerate(files)
    ]
    (output / "receipt.json").write_text(receipt.model_dump_json())
    assert list(save_oof(load_spec(project.spec_path), output, force=True)) == ["net"]
    project.retrain("net_f0.pt")
    assert save_oof(load_spec(project.spec_path), output, force=True) == {}
    assert "is stale" in refusal(project)
