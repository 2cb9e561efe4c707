"""`kneec report`."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.stats import spearmanr

from kneec.oof.bank.store import TableStore
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.report.contents import gather_contents
from kneec.report.correlations import correlations
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from tests.support.banks import (
    bank_project,
    edit_rows,
    plain_primary,
    plain_values,
    refusal,
    run,
    run_json,
    write_spec,
)


@pytest.fixture(autouse=True)
def catalog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_spec(tmp_path, "the_pair", ["f0", "f1"], per_finding={"MCL": {"f0": 1, "f2": 3}})
    return bank_project(tmp_path, [10] * 5, studies=300, seed=3)


def write_ledger(folder, *entries):
    (folder / "ledger.jsonl").write_text("\n".join(map(json.dumps, entries)))


def page(folder, *options):
    result = run("report", *options)
    assert result.exit_code == 0, result.output
    return (folder / "report.html").read_text(encoding="utf-8")


def section(text, name):
    return text.partition(f'<h2 id="{name}">')[2].partition("<h2")[0]


def test_the_page_holds_every_figure_and_needs_nothing_else(tmp_path):
    odd = '<script>alert("$x$")</script>'
    write_ledger(
        tmp_path,
        {"name": "the-pair", "planned_minutes": 207.7, "public_score": 0.941},
        {"name": "f3", "planned_minutes": 110, "public_score": 0.935},
        {"name": odd, "planned_minutes": 599.8, "outcome": "timeout"},
    )
    text = page(tmp_path, "--caps", "240,480")
    assert "SYNTHETIC" in text
    assert f"{run_json('score', 'the_pair')['specs'][0]['primary']:.4f}" in section(text, "specs")
    assert re.findall(r">([\d.]*)</td>", section(text, "membership").partition("<th>f2")[2])[:3] == [
        "",
        "75",
        "",
    ]
    assert f">{run_json('plan', 'the_pair.yaml')['minutes']['total']:.0f}, or " in section(text, "minutes")
    for point in run_json("select", "--caps", "240,480")["sweep"]:
        assert f"{point['cross_fitted']:.4f}" in section(text, "sweep")
    assert "may not finish on a slow day</text>" in section(text, "sweep")
    assert "timed out</text>" in section(text, "ledger")
    assert '&lt;script&gt;alert("$x$")&lt;/script&gt;</text>' in section(text, "ledger")
    assert section(text, "references").count(">f3</text>") == 2
    assert "<script" not in text
    assert all(target.startswith("#") for target in re.findall(r'(?:href="|src="|url\()([^")]*)', text))
    assert page(tmp_path, "--caps", "240,480") == text


@pytest.mark.parametrize("named", [".", "bank.yaml"])
def test_a_catalog_is_named_by_its_folder_or_by_any_file_name(named, tmp_path):
    shutil.copy("catalog.yaml", "bank.yaml")
    assert "f0" in section(page(tmp_path, named, "--no-sweep"), "correlations")


def test_the_axes_around_a_first_score_stop_at_one(tmp_path):
    write_ledger(tmp_path, {"name": "the-pair", "planned_minutes": 200, "public_score": 0.973})
    text = page(tmp_path, "--no-sweep")
    for name in ("ledger", "references"):
        assert max(map(float, re.findall(r">(\d\.\d+)</text>", section(text, name)))) == 1


def test_a_project_with_no_bank_and_a_broken_spec_still_gets_a_page(tmp_path):
    shutil.rmtree(tmp_path / "oof")
    write_spec(tmp_path, "broken", ["f9"])
    text = page(tmp_path)
    assert "<svg" in section(text, "minutes")
    assert all(
        "Nothing to show" in section(text, name) for name in ("correlations", "sweep", "ledger", "references")
    )
    assert "broken.yaml is left out: unknown family" in text
    assert "unknown family" in refusal("report", "broken.yaml")


def test_the_command_says_when_the_page_lacks_its_scores(tmp_path):
    shutil.rmtree(tmp_path / "labels")
    assert "the page has no OOF scores: cannot read labels" in run("report").stderr


def test_a_page_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "will not overwrite" in refusal("report")
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "turned off" in section(page(tmp_path, "--force", "--no-sweep"), "sweep")


def test_correlations_are_spearmans_with_the_most_alike_side_by_side(tmp_path, catalog):
    store = TableStore(load_catalog(catalog))
    tables = {name: store.predictions(name) for name in store.catalog.families}
    found = correlations(tables, store.bank(tables.values()))
    values = np.stack([plain_values(tmp_path / f"oof/{name}.csv") for name in found.families], axis=-1)
    expected = np.mean([spearmanr(values[:, finding]).statistic for finding in range(12)], axis=0)
    assert sorted(found.families) == list(tables)
    assert found.matrix == pytest.approx(expected)
    assert np.diagonal(found.matrix, 1).max() == np.triu(found.matrix, 1).max()


def test_a_spec_with_a_first_fold_family_does_not_shrink_the_bank(tmp_path, catalog):
    edit_rows(tmp_path / "oof/f2.csv", lambda rows: [row for row in rows if row[13] == "0"])
    contents = gather_contents(EnsembleResolver(load_catalog(catalog)), [], [])
    assert (contents.basis.studies, contents.specs[0].score) == (300, None)
    assert "its OOF table covers only 60 of the 300 studies" in contents.specs[0].remarks


def test_a_submission_is_scored_as_it_was_pushed_not_as_its_spec_reads_now(tmp_path, catalog):
    def git(*arguments):
        identity = (
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        )
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    pushed = {"name": "edited", "spec": "edited.yaml", "public_score": 0.9}
    pushed["plan"] = load_spec(write_spec(tmp_path, "edited", ["f0"])).plan().sha256
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*command)
    write_spec(tmp_path, "edited", ["f1"])
    write_ledger(tmp_path, pushed | {"commit": git("rev-parse", "HEAD")}, pushed)
    found, lost = gather_contents(EnsembleResolver(load_catalog(catalog)), [], []).ledger
    assert found.score.primary == pytest.approx(
        plain_primary(tmp_path, plain_values(tmp_path / "oof/f0.csv"))
    )
    assert lost.score is None
    assert "the plan that was pushed" in lost.remarks[0]
