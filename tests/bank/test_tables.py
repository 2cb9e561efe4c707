"""One table, in each form in which people save it."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import rankdata

from kneec.base.errors import InputError
from kneec.oof.bank.predictions import parse_predictions
from kneec.oof.bank.tables import parse_folds, parse_reference
from kneec.spec.catalog import load_catalog
from kneec.spec.table_schema import OofEntry, ReferenceEntry

COMPETITION = load_catalog(Path(__file__).parents[2] / "specs/catalog.yaml").competition
IDS = [f"1.2.840.{index}0" for index in range(30)]
VALUES = np.random.default_rng(0).random((30, 12)).round(4)
FOLDS = np.arange(30) % 5
HEADER = ["StudyInstanceUID", *COMPETITION.findings, "fold"]


def predictions(data, name, study_folds=None, **entry):
    return parse_predictions(
        data, name, COMPETITION, "a", OofEntry(file=name, **entry), study_folds=study_folds
    )


def reference(data, name, **entry):
    return parse_reference(data, name, COMPETITION, "gpt", ReferenceEntry(file=name, **entry))


def rows_of(values=VALUES):
    return [HEADER, *([i, *map(str, v), str(f)] for i, v, f in zip(IDS, values.tolist(), FOLDS, strict=True))]


def text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows).encode()


def with_cell(row, column, cell):
    rows = [list(each) for each in rows_of()]
    rows[row - 1][column] = cell
    return text(rows)


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def parquet(id_column):
    columns = {"fold": FOLDS, **dict(zip(COMPETITION.findings, VALUES.T, strict=True)), id_column: IDS}
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


ROWS = rows_of()
FORMS = {
    "clean.csv": text(ROWS),
    "bom_crlf.csv": b"\xef\xbb\xbf" + text(ROWS, end="\r\n"),
    "decimal_comma.csv": text([[r[0], *(c.replace(".", ",") for c in r[1:])] for r in ROWS], ";"),
    "tabs.tsv": text(ROWS, "\t"),
    "quoted.csv": text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "titled.csv": b"My OOF, run 3\n\n" + text(ROWS) + b",,,\n\n",
    "fenced.csv": b"```csv\n" + text(ROWS) + b"```\n",
    "full_width.csv": text([HEADER, *([r[0], *(c.replace(".", "\uff0e") for c in r[1:])] for r in ROWS[1:])]),
    "total.csv": text([*ROWS, ["Mean", *["0.5"] * 12, "2"]]),
    "concatenated.csv": text([*ROWS[:9], HEADER, *ROWS[9:]]),
    "reversed_columns.csv": text([row[::-1] for row in ROWS]),
    "pandas_index.csv": text([[str(n - 1) if n else "", *row] for n, row in enumerate(ROWS)]),
    "ids_as_index.csv": text([["", *HEADER[1:]], *ROWS[1:]]),
    "respelled.csv": text([[name.upper().replace("'", "’").replace(" ", "_") for name in HEADER], *ROWS[1:]]),
    "companions.csv": text([[*HEADER, "ACL__conf", "is_gold"], *([*row, "7", "False"] for row in ROWS[1:])]),
    "percent.csv": text([HEADER, *([r[0], *(f"{float(c):.2%}" for c in r[1:13]), r[13]] for r in ROWS[1:])]),
    "named.parquet": parquet("StudyInstanceUID"),
    "indexed.parquet": parquet("__index_level_0__"),
    "truth.npz": npz(ids=IDS, pred=VALUES, truth=VALUES.round(), fold=FOLDS),
    "targets.npz": npz(ids=np.array(IDS, "S"), pred=VALUES, targets=VALUES.round(), fold=FOLDS),
    "raw.npz": npz(study_uids=IDS, raw_probabilities=VALUES, fold=FOLDS),
    "own_order.npz": npz(ids=IDS, pred=VALUES[:, ::-1], findings=COMPETITION.findings[::-1], fold=FOLDS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_predictions(name):
    table = predictions(FORMS[name], name)
    assert table.studies == IDS
    assert np.array_equal(table.values, VALUES)
    assert np.array_equal(table.folds, FOLDS)
    assert not table.holds_ranks


WRONG = {
    "twice.csv": (
        with_cell(9, 0, IDS[1]),
        f"twice.csv, row 9: duplicate study {IDS[1]}, first seen in row 3",
    ),
    "lacking.csv": (with_cell(1, 2, "XCL"), "lacking.csv: missing column MCL"),
    "doubled.csv": (with_cell(1, 13, "acl"), "columns 2 and 14 are both ACL"),
    "above.csv": (with_cell(4, 1, "1.5"), "above.csv, row 4: ACL is 1.5, outside [0, 1]"),
    "logits.csv": (text(rows_of(8 * VALUES - 4)), "look like logits"),
    "lost_point.csv": (with_cell(4, 1, "776085"), "read the decimal point as a thousands mark"),
    "grouped.csv": (with_cell(4, 1, "77.608.512"), "read the decimal point as a thousands mark"),
    "gap.csv": (with_cell(5, 2, ""), "gap.csv, row 5: MCL is blank"),
    "word.csv": (with_cell(5, 2, "#DIV/0!"), "word.csv, row 5: MCL is '#DIV/0!'"),
    "no_id.csv": (with_cell(6, 0, ""), "row 6: the study id is blank"),
    "rounded.csv": (with_cell(6, 0, "1.23E+17"), "row 6: the study id 1.23E+17 was rounded"),
    "by_row.csv": (text([[str(n) if n else "", *row[1:]] for n, row in enumerate(ROWS)]), "never by row"),
    "half_fold.csv": (with_cell(7, 13, "1.5"), "row 7: the fold is '1.5'"),
    "cut.csv": (text(ROWS)[:-30], "cut.csv, row 31: "),
    "empty.csv": (b"", "has no rows"),
    "workbook.xlsx": (npz(ids=IDS), "save it as CSV"),
    "cut.parquet": (FORMS["named.parquet"][:-20], "not a Parquet file"),
    "cut.npz": (FORMS["raw.npz"][:-20], "not an NPZ file"),
    "turned.npz": (npz(ids=IDS, pred=VALUES.T), "shape (12, 30)"),
    "objects.npz": (npz(ids=np.array(IDS, object), pred=VALUES), "np.asarray(ids, dtype=str)"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_table_is_refused_with_its_cause(name):
    data, cause = WRONG[name]
    with pytest.raises(InputError) as raised:
        predictions(data, name)
    assert cause in str(raised.value)


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("kneec_runtime.tables.table.MAX_ROWS", 29)
    for name in ("clean.csv", "named.parquet", "raw.npz"):
        with pytest.raises(InputError, match="larger than the limit"):
            predictions(FORMS[name], name)


@pytest.mark.parametrize("scale", [lambda r: r / 30, lambda r: (r - 1) / 29, lambda r: r])
def test_ranks_are_told_from_probabilities(scale):
    ranks = text(rows_of(scale(rankdata(VALUES, axis=0))))
    assert predictions(ranks, "a.csv").holds_ranks


@pytest.mark.parametrize("filler", [0, np.nan])
def test_the_rows_of_folds_that_were_not_run_are_not_predictions(filler):
    data = text(rows_of(np.where(FOLDS[:, None] == 0, VALUES, filler)))
    assert predictions(data, "a.csv").studies == IDS[::5]


@pytest.mark.parametrize(("unmentioned", "half"), [("skip", -1), ("negative", 0), ("positive", 1)])
def test_labels_split_at_a_half(unmentioned, half):
    cells = ["1", "0.51", "0.5", "0.49", "0", "", "n/a", "TRUE", "no", "0.50", "1.0", " "]
    data = text([[*HEADER[:13], "Report"], ["s1", *cells, '"two\nlines, and a comma"']])
    labels = reference(data, "l.csv", unmentioned=unmentioned).labels
    assert labels.tolist() == [[1, 1, half, 0, 0, -1, -1, 1, 0, half, 1, -1]]


def test_labels_are_read_from_an_npz_file_of_predictions():
    labels = reference(FORMS["truth.npz"], "truth.npz").labels
    assert np.array_equal(labels, VALUES.round())


def test_folds_as_people_write_them():
    data = b"StudyInstanceUID,kfold\na,0\nb,1.0\nc,fold_2\nd,\ne,-1\nTotal,3\n"
    assert parse_folds(data, "folds.csv", COMPETITION) == {"a": 0, "b": 1, "c": 2}
