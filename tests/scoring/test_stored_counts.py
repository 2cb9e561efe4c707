"""The predictions at every window count: when they are used, and what `score`, `diff` and `report` say."""

import shutil

import numpy as np
import pytest

from benchmarks.bank_project import add_window_counts
from kneec.base.errors import InputError
from kneec.oof.bank.store import TableStore
from kneec.oof.lock_records import TableRecorder, record_new_tables
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from kneec.workflows.run.oof import save_oof
from kneec_runtime.tables.window_counts import WindowCountsFile, counts_archive
from tests.support.banks import (
    bank_project,
    edit_family,
    edit_rows,
    plain_primary,
    plain_values,
    refusal,
    run,
    run_json,
    set_values,
    write_spec,
)
from tests.support.git import commit

COUNTS = "oof/f0.windows.npz"


@pytest.fixture(autouse=True)
def catalog(tmp_path, monkeypatch):
    """f0 and f1 have counts up to their own 18 windows, and f2 has only a table."""
    monkeypatch.chdir(tmp_path)
    path = bank_project(tmp_path, [2, 3, 4])
    add_window_counts(path, [3, 3])
    write_spec(tmp_path, "whole", ["f0", "f2"])
    write_spec(tmp_path, "fewer", ["f0", "f2"], windows={"f0": 2})
    return path


def stored(count):
    with np.load(COUNTS) as archive:
        return archive[f"windows_{count}"].astype(np.float64)


def blend_score(folder, count):
    return plain_primary(folder, stored(count) + plain_values(folder / "oof/f2.csv"))


def rewrite_counts(path, change):
    """Writes the file again with some of `counts_archive`'s arguments changed by `change(arguments)`."""
    file = WindowCountsFile.open(path, "counts")
    arguments = {key: getattr(file, key) for key in ("studies", "folds", "findings", "table_windows")}
    arguments["by_count"] = dict(zip(file.counts, file.read(file.counts), strict=True))
    path.write_bytes(counts_archive(**arguments | change(arguments)))


def test_score_measures_a_specs_windows_with_the_interval(tmp_path):
    result = run_json("score", "fewer.yaml", "--contrast", "fewer.yaml - whole.yaml", "--resamples", 200)
    assert result["specs"][0]["primary"] == pytest.approx(blend_score(tmp_path, 2))
    assert (result["specs"][0]["unmeasured"], result["notes"]) == ([], [])
    assert "-0.0" in run("score", "--contrast", "fewer.yaml - whole.yaml", "--resamples", 200).stdout


def test_diff_measures_them_and_names_those_that_it_cannot(tmp_path):
    result = run_json("diff", "whole.yaml", "fewer.yaml")
    auc = result["auc"]
    assert auc["delta"] == pytest.approx(blend_score(tmp_path, 2) - blend_score(tmp_path, 18), abs=1e-6)
    assert auc["low"] < auc["delta"] < auc["high"] < 0 and result["oof"]["unmeasurable"] == []
    write_spec(tmp_path, "both", ["f0", "f2"], windows={"f0": 2, "f2": 5})
    both = run_json("diff", "whole.yaml", "both.yaml")
    assert (both["auc"], both["oof"]["unmeasurable"]) == (auc, ["windows of f2"])
    assert run_json("score", "both.yaml")["specs"][0]["unmeasured"] == ["`windows: {f2: 5}`"]
    write_spec(tmp_path, "denser", ["f0", "f2"], windows={"f0": 40})
    assert run_json("diff", "whole.yaml", "denser.yaml")["oof"]["unmeasurable"] == ["windows of f0"]


SPOILERS = {
    "another table": lambda f: set_values(f / "oof/f0.csv", plain_values(f / "oof/f0.csv") * 0.999),
    "made with another table": lambda f: shutil.copy(f / "oof/f1.windows.npz", f / COUNTS),
    "other folds": lambda f: rewrite_counts(f / COUNTS, lambda old: {"folds": (old["folds"] + 1) % 5}),
    "lack 1 of": lambda f: rewrite_counts(f / COUNTS, lambda old: {"studies": ["x", *old["studies"][1:]]}),
    "other findings": lambda f: rewrite_counts(f / COUNTS, lambda old: {"findings": list("abcdefghijkl")}),
    "damaged": lambda f: (f / COUNTS).write_bytes((f / COUNTS).read_bytes()[:-100]),
    "not a file of window counts": lambda f: np.savez(f / COUNTS, predictions=np.zeros(3)),
}


@pytest.mark.parametrize("reason", SPOILERS)
def test_a_stale_foreign_or_damaged_file_is_named_and_never_used(tmp_path, reason):
    SPOILERS[reason](tmp_path)
    result = run_json("score", "fewer.yaml", "whole.yaml")
    fewer, whole = result["specs"]
    assert (fewer["primary"], fewer["unmeasured"]) == (whole["primary"], ["`windows: {f0: 2}`"])
    assert any("f0's window counts are ignored" in note and reason in note for note in result["notes"])
    assert run_json("diff", "whole.yaml", "fewer.yaml")["oof"]["unmeasurable"] == ["windows of f0"]


def test_sorting_the_table_or_taking_rows_out_keeps_the_counts(tmp_path):
    edit_rows(tmp_path / "oof/f0.csv", lambda rows: rows[:9:-1])
    table = TableStore(load_catalog("catalog.yaml")).window_counts("f0").at(2)
    assert np.array_equal(table.values, stored(2)[:9:-1])


def test_other_windows_in_the_catalog_leave_the_evidence_current(tmp_path, catalog):
    record_new_tables(load_catalog(catalog), ["f0", "f2"])
    commit(tmp_path)
    edit_family(catalog, "f0", windows=2)
    assert run_json("score", "whole.yaml")["specs"][0]["primary"] == pytest.approx(blend_score(tmp_path, 2))
    change = blend_score(tmp_path, 2) - blend_score(tmp_path, 18)
    result = run_json("diff", "main:whole.yaml", "whole.yaml")
    assert (result["auc"]["delta"], result["oof"]["unmeasurable"]) == (pytest.approx(change, abs=1e-6), [])
    now = load_catalog(catalog)
    records = TableRecorder(now, now).record("f0")
    assert (records.stale, records.entry) == ([], now.lock.families["f0"])

    edit_family(catalog, "f0", view="reversed")
    assert "is stale" in refusal("score", "f0")
    edit_family(catalog, "f0", view=None)
    (tmp_path / COUNTS).unlink()
    assert "change of windows" in refusal("score", "f0")


def test_without_a_lock_the_file_still_says_which_count_the_table_is_of(catalog):
    edit_family(catalog, "f0", windows=40)
    assert "made at 18 windows" in refusal("score", "f0")


def finished_run(folder):
    """An OOF run's output for f0, which has no table yet."""
    (folder / "run").mkdir()
    (folder / COUNTS).rename(folder / "run/oof_f0.windows.npz")
    header, *rows = (line.rpartition(",")[0] for line in (folder / "oof/f0.csv").read_text().splitlines())
    (folder / "run/oof_f0.csv").write_text("\n".join([header, *rows, ""]))
    (folder / "oof/f0.csv").unlink()
    return write_spec(folder, "alone", ["f0"])


def test_a_table_for_each_fold_gets_a_file_for_each(tmp_path, catalog):
    expected, spec = stored(3), finished_run(tmp_path)
    edit_family(catalog, "f0", oof="oof/f0_{fold}.csv")
    save_oof(load_spec(spec), tmp_path / "run", force=False)
    table = TableStore(load_catalog(catalog)).window_counts("f0").at(3)
    assert len(list(tmp_path.glob("oof/f0_?.windows.npz"))) == 5
    assert np.array_equal(table.values[np.argsort(table.studies)], expected)


def test_a_users_own_file_of_that_name_is_not_overwritten(tmp_path):
    spec = load_spec(finished_run(tmp_path))
    (tmp_path / COUNTS).write_text("mine")
    with pytest.raises(InputError, match="will not overwrite"):
        save_oof(spec, tmp_path / "run", force=False)
    shutil.copy("oof/f1.windows.npz", COUNTS)
    save_oof(spec, tmp_path / "run", force=False)
    assert TableStore(load_catalog("catalog.yaml")).window_counts("f0")


def test_the_report_draws_each_familys_score_against_its_minutes(tmp_path):
    assert run("report", "--no-sweep").exit_code == 0
    part = (tmp_path / "report.html").read_text().partition('<h2 id="windows">')[2].partition("<h2")[0]
    minutes = run_json("plan", write_spec(tmp_path, "alone", ["f0"], windows={"f0": 2}))["minutes"]["total"]
    assert f"<td>{plain_primary(tmp_path, stored(2)):.4f}</td>" in part and f"<td>{minutes:.1f}</td>" in part
    assert "<svg" in part and ">f2<" in part and part.count("<summary>") == 2
