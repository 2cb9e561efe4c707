"""Tables with fewer columns, and the scores of specialists."""

import numpy as np
import pytest
import yaml

import kneec
from kneec.oof.bank.store import TableStore
from kneec.oof.scoring.auc import auc_table, primary_score
from tests.support.banks import (
    bank_project,
    edit_family,
    make_specialist,
    plain_folds,
    plain_primary,
    plain_values,
    refusal,
    run,
    run_json,
    write_spec,
)

MENISCI, COLUMNS = ["Lateral Meniscus", "Medial Meniscus"], [3, 2]


@pytest.fixture
def project(tmp_path):
    """The catalog, in which f2 is a specialist, and each family's twelve columns as they were made."""
    catalog = bank_project(tmp_path, [1, 1, 1])
    values = [plain_values(tmp_path / f"oof/f{index}.csv") for index in range(3)]
    make_specialist(catalog, "f2", MENISCI)
    return catalog, values


def table_of(catalog, family="f2"):
    return TableStore(kneec.load_catalog(catalog)).predictions(family)


def test_a_blend_with_a_specialist_and_its_leave_one_out_match_plain_arithmetic(project, tmp_path):
    _, (first, second, special) = project
    blend = (first + second) / 2
    without = plain_primary(tmp_path, blend)
    blend[:, COLUMNS] = (first + second + special)[:, COLUMNS] / 3
    (spec,) = run_json("score", write_spec(tmp_path, "all_three", "all"))["specs"]
    assert spec["primary"] == pytest.approx(plain_primary(tmp_path, blend))
    assert spec["own_findings"] == []
    assert spec["families"][2]["leave_one_out"] == pytest.approx(without - spec["primary"])
    (tried,) = run_json("score", "f2", "--against", write_spec(tmp_path, "first_two", ["f0", "f1"]))["specs"]
    assert tried["families"][0]["leave_one_out"] == pytest.approx(without - spec["primary"])


def test_a_specialist_alone_is_scored_on_its_own_findings_and_says_so(project, tmp_path):
    catalog, (first, _, special) = project
    store = TableStore(kneec.load_catalog(catalog))
    bank = store.bank([store.predictions("f0")])
    rows = bank.rows[store.predictions("f0")]
    own, other = (auc_table(v[rows], bank.primary_labels)[:, COLUMNS].mean() for v in (special, first))
    card = run_json("score", "f2", write_spec(tmp_path, "alone", ["f2"], "rank"), "--contrast", "f2 - f0")
    for spec in card["specs"][:2]:
        assert (spec["primary"], spec["own_findings"]) == (pytest.approx(own), MENISCI[::-1])
    (contrast,) = card["contrasts"]
    assert (contrast["delta"], list(contrast["findings"])) == (pytest.approx(own - other), MENISCI[::-1])
    assert contrast["low"] < contrast["delta"] < contrast["high"]
    assert "f2 predicts only Medial Meniscus, Lateral Meniscus" in card["notes"][0]
    assert "only Medial" in run("score", "f2", "--catalog", catalog).stdout


def test_leave_one_out_among_specialists_is_on_the_findings_that_they_cover(project, tmp_path):
    catalog, _ = project
    make_specialist(catalog, "f1", ["ACL", "Medial Meniscus"])
    both, rest = kneec.score(
        write_spec(tmp_path, "both", ["f1", "f2"], "logit"),
        write_spec(tmp_path, "rest", ["f1", "f2"], "logit", per_finding={"Medial Meniscus": ["f1"]}),
    ).specs
    assert both.families[1].alone_in == ("Lateral Meniscus",)
    assert both.families[1].leave_one_out == pytest.approx(rest.score.primary - both.score.primary)


@pytest.mark.parametrize("form", ["bare", "listed", "all twelve", "vector"])
def test_an_npz_file_is_read_in_the_order_of_the_familys_findings(project, tmp_path, form):
    catalog, (_, _, special) = project
    expected, findings = table_of(catalog), kneec.load_catalog(catalog).competition.findings
    own, arrays = {
        "bare": (MENISCI, {"pred": special[:, COLUMNS]}),
        "listed": (MENISCI, {"pred": special[:, COLUMNS[::-1]], "targets": MENISCI[::-1]}),
        "all twelve": (list(findings[::-1]), {"pred": special[:, ::-1]}),
        "vector": (MENISCI[:1], {"pred": special[:, 3]}),
    }[form]
    np.savez(tmp_path / "own.npz", ids=expected.studies, **arrays)
    edit_family(catalog, "f2", oof="own.npz", findings=own)
    wanted = np.where(np.isin(findings, own), special, np.nan)
    assert np.array_equal(table_of(catalog).values, wanted, equal_nan=True)


def test_a_table_with_fewer_columns_and_no_findings_names_the_line_to_add(project, tmp_path):
    catalog, (_, _, special) = project
    np.savez(tmp_path / "own.npz", ids=table_of(catalog).studies, pred=special[:, COLUMNS])
    edit_family(catalog, "f2", findings=None)
    assert "`findings: [Lateral Meniscus, Medial Meniscus]`" in refusal("score", "f2", "--catalog", catalog)
    edit_family(catalog, "f2", oof="own.npz")
    assert "`findings: [FINDING, FINDING]`" in refusal("score", "f2", "--catalog", catalog)


def test_one_column_keeps_rounded_zeros_and_loses_a_fold_that_was_not_run(project, tmp_path):
    catalog, (_, _, special) = project
    folds, values = plain_folds(tmp_path), special[:, 0].copy()
    values[::5], values[folds == 4] = 0, 0.5
    np.savez(tmp_path / "own.npz", ids=table_of(catalog).studies, pred=values[:, None])
    edit_family(catalog, "f2", oof="own.npz", findings=["ACL"])
    assert table_of(catalog).values[:, 0].tolist() == values[folds != 4].tolist()


def test_diff_and_report_measure_a_specialist(project, tmp_path):
    catalog, _ = project
    old, new = write_spec(tmp_path, "old_one", ["f0"]), write_spec(tmp_path, "new_one", ["f0", "f2"])
    before, after = (spec.score.primary for spec in kneec.score(old, new).specs)
    assert run_json("diff", old, new)["auc"]["delta"] == pytest.approx(after - before)
    write_spec(tmp_path, "alone", ["f2"])
    kneec.write_report(catalog, tmp_path / "report.html", caps=[60])
    page = (tmp_path / "report.html").read_text()
    assert "scored on Medial Meniscus, Lateral Meniscus alone" in page
    assert "no member of alone predicts" in page
    assert ">nan<" not in page


def test_a_finding_that_is_not_predicted_has_no_auc():
    labels = np.array([[1, 1], [0, 0]], np.int8)
    assert primary_score(np.array([[0.9, np.nan], [0.1, np.nan]]), [labels]) == 1


def test_a_loose_table_with_a_few_findings_is_scored_on_those(project, tmp_path):
    catalog, _ = project
    loose, declared = (
        run_json("score", target, "--catalog", catalog)["specs"][0]
        for target in (tmp_path / "oof/f2.csv", "f2")
    )
    assert (loose["primary"], loose["own_findings"]) == (declared["primary"], MENISCI[::-1])


def test_diff_shows_that_an_imported_tables_findings_were_reordered(project, tmp_path):
    catalog, _ = project
    only_oof = {"oof": "oof/f2.csv", "findings": MENISCI}
    content = yaml.safe_load(catalog.read_text())
    for name, findings in (("old", MENISCI), ("new", MENISCI[::-1])):
        content["families"]["f2"] = only_oof | {"findings": findings}
        (tmp_path / f"{name}_catalog.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        write_spec(tmp_path, f"{name}_one", ["f0", "f2"], catalog=f"{name}_catalog.yaml")
    changes = run_json("diff", tmp_path / "old_one.yaml", tmp_path / "new_one.yaml")["changes"]
    assert [change["field"] for change in changes if change["subject"] == "f2"] == ["findings"]
