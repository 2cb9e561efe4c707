"""What a diff says of the score, and what it declines to say."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kneec.base.files import file_sha256
from kneec.oof.bank.fingerprint import study_fingerprint
from kneec.spec.lock_schema import Lock, LockedFamily
from tests.support.banks import bank_project, edit_family, edit_rows, plain_values, run, write_yaml
from tests.support.git import commit

PAIR = {"name": "knees", "families": ["f0", "f1"], "reducer": "prob"}
TRIO = {"families": ["f0", "f1", "f2"]}


@pytest.fixture
def root(tmp_path, monkeypatch):
    bank_project(tmp_path, [1, 1, 1])
    write_yaml(tmp_path / "spec.yaml", **PAIR)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def lock_tables(root):
    tables = {path.stem: {f"oof/{path.name}": file_sha256(path)} for path in root.glob("oof/f?.csv")}
    (root / "catalog.lock").write_text(
        Lock(families={n: LockedFamily(oof=t) for n, t in tables.items()}).text()
    )


def changed(root, **keys):
    """The JSON and the text, once the spec has these keys."""
    write_yaml(root / "spec.yaml", **PAIR | keys)
    results = [run("diff", "HEAD:spec.yaml", "spec.yaml", "--format", form) for form in ("json", "text")]
    assert [result.exit_code for result in results] == [0, 0]
    return json.loads(results[0].stdout), " ".join(results[1].stdout.split())


def plain_score(root, *names):
    scores = np.mean([plain_values(root / f"oof/{name}.csv") for name in names], axis=0)
    labels = [plain_values(path) for path in root.glob("labels/*.csv")]
    columns = [pair for table in labels for pair in zip(table.T, scores.T, strict=True)]
    return np.mean(
        [roc_auc_score(label[label != 0.5] > 0.5, score[label != 0.5]) for label, score in columns]
    )


def test_the_change_in_score_comes_with_its_interval_and_the_findings_that_moved(root):
    edit_rows(
        root / "oof/f0.csv", lambda rows: [[row[0], f"{1 - float(row[1]):.6f}", *row[2:]] for row in rows]
    )
    commit(root)
    data, text = changed(
        root, families=["f0"], selected_on=study_fingerprint(f"synthetic-{n:06}" for n in range(200))
    )
    auc = data["auc"]
    assert auc["delta"] == pytest.approx(plain_score(root, "f0") - plain_score(root, "f0", "f1"), abs=1e-6)
    assert auc["low"] < auc["delta"] < auc["high"]
    assert f"SYNTHETIC tables: macro AUC {auc['delta']:+.4f} [{auc['low']:+.4f}, {auc['high']:+.4f}]" in text
    assert "on 200 studies, with both ensembles held fixed" in text
    assert "the new spec was selected on these same studies" in text
    assert next(iter(auc["moved"])) == "ACL"
    assert f"ACL {auc['moved']['ACL']['delta']:+.4f} [" in text
    assert "macro AUC" in run("diff", "--base", "main", "--format", "markdown").stdout
    assert "OOF" not in run("diff", "--base", "main", "--no-oof").stdout


@pytest.mark.parametrize(
    ("spec", "family", "what"),
    [
        ({"windows": {"f0": 3}}, {}, "windows of f0"),
        ({"fold_reducer": "logit"}, {}, "fold_reducer"),
        ({}, {"input": "in1"}, "geometry of f0"),
        ({}, {"view": "mirrored"}, "view of f0"),
        ({}, {"checkpoints": "retrained_{fold}.pt"}, "weights of f0"),
    ],
)
def test_what_the_tables_cannot_show_is_not_measurable_and_never_zero(root, spec, family, what):
    commit(root)
    edit_family(root / "catalog.yaml", "f0", **family)
    data, text = changed(root, **spec)
    assert (data["auc"], data["oof"]["status"]) == (None, "not measurable")
    assert f"OOF not measurable on OOF: {what}" in text
    assert "0.0000" not in text
    # Pinning the same tables in the same change does not make them new ones.
    lock_tables(root)
    data, text = changed(root, **spec, **TRIO)
    assert data["auc"]["delta"]
    assert f"not measurable on OOF, and so left out: {what}" in text


def test_a_reducer_that_keeps_the_order_is_not_measurable(root):
    write_yaml(root / "spec.yaml", families=["f0"], reducer="prob")
    commit(root)
    data, text = changed(root, families=["f0"], reducer="rank")
    assert data["auc"] is None
    assert "not measurable on OOF" in text


def test_new_weights_with_a_new_table_in_git_are_measured(root):
    commit(root)
    expected = plain_score(root, "f2", "f1") - plain_score(root, "f0", "f1")
    edit_family(root / "catalog.yaml", "f0", checkpoints="retrained_{fold}.pt")
    shutil.copy(root / "oof/f2.csv", root / "oof/f0.csv")
    data, _ = changed(root)
    assert data["auc"]["delta"] == pytest.approx(expected, abs=1e-6)
    assert data["oof"]["unmeasurable"] == []


def test_tables_outside_git_are_found_by_their_locked_hash_or_are_unavailable(root):
    (root / ".gitignore").write_text("oof/\nlabels/\n")
    lock_tables(root)
    commit(root)
    expected = plain_score(root, "f2", "f1") - plain_score(root, "f0", "f1")
    (root / "oof/f0.csv").rename(root / "oof/f0_before.csv")
    shutil.copy(root / "oof/f2.csv", root / "oof/f0.csv")
    edit_family(root / "catalog.yaml", "f0", checkpoints="retrained_{fold}.pt")
    lock_tables(root)
    assert changed(root)[0]["auc"]["delta"] == pytest.approx(expected, abs=1e-6)

    (root / "oof/f0_before.csv").unlink()
    data, text = changed(root)
    assert (data["auc"], data["oof"]["status"]) == (None, "unavailable")
    assert "oof/f0.csv is not the table that was locked" in str(data["oof"])
    assert "OOF unavailable: " in text
    shutil.rmtree(root / "labels")
    assert "OOF unavailable: the labels labels/gpt.csv are not here" in changed(root)[1]


def test_a_missing_or_damaged_table_is_never_an_error(root):
    commit(root)
    (root / "oof/f2.csv").write_text("not,a\ntable\n")
    assert "OOF unavailable: " in changed(root, **TRIO)[1]
    edit_family(root / "catalog.yaml", "f2", oof=None)
    assert "OOF unavailable: there is no OOF for f2" in changed(root, **TRIO)[1]


def test_a_family_with_only_oof_changes_with_its_table(root):
    unbuilt = dict.fromkeys(["input", "encoder", "head", "source", "checkpoints"])
    edit_family(root / "catalog.yaml", "f0", **unbuilt)
    table = root / "oof/f0.csv"
    content = table.read_bytes()
    table.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{file_sha256(table)}\nsize 1\n")
    commit(root)
    table.write_bytes(content)
    assert not changed(root)[0]["changed"]
    commit(root)
    table.write_bytes(content.replace(b"\n", b"\r\n"))
    assert not changed(root)[0]["changed"]
    lock_tables(root)
    assert not changed(root)[0]["changed"]
    (root / "catalog.lock").unlink()
    shutil.copy(root / "oof/f2.csv", root / "oof/f0.csv")
    data, text = changed(root)
    assert "f0 other OOF tables" in text
    assert data["auc"]["delta"]
