"""The CSV reader that the compiler, the kernel and training share."""

import random

import numpy as np
import pytest

from kneec_runtime.tables.cells import numbers
from kneec_runtime.tables.csv_file import parse_csv
from kneec_runtime.tables.table import TableError


def contents(data, **options):
    try:
        table = parse_csv(data, "t.csv", ["id", "x", "note"], **options)
        return table.column("id"), numbers(table, 1).tolist(), table.column("note"), list(table.rows)
    except TableError as error:
        return str(error)


def test_parsing_numbers_fast_changes_nothing():
    ids = ["a", "007", '"b,c"', " d ", "Total", "", "id", "é"]
    values = ["0.5", "1e-3", '"0.25"', " 1", "nan", "", "x", '"0,5"', "+.5", "inf", "0.1234567890123456789"]
    notes = ["", "n", '"two\nlines"', '"open', 'in"side', "n,extra", ' "a,b"']
    for seed in range(1500):
        pick = random.Random(seed)
        row = [cells[: pick.choice([2, len(cells)])] for cells in (ids, values, notes)]
        lines = [",".join(map(pick.choice, row)) * (pick.random() > 0.05) for _ in range(pick.randrange(4))]
        data = (
            pick.choice(["\n", "\r\n", "\r"]).join(["id,x,note", *lines, *[""] * pick.randrange(2)]).encode()
        )
        np.testing.assert_equal(contents(data, is_numeric="x".__eq__), contents(data), repr(data))


def test_a_malformed_row_is_an_error_only_when_strict():
    data = b'id,x,note\na,1,"open\nb\nc,3,n,extra\n'
    with pytest.raises(TableError, match="row 2: a quote is not closed"):
        parse_csv(data, "t.csv", ["id"])
    for each in (data, data.replace(b"extra", b'extra"')):
        table = parse_csv(each, "t.csv", ["id", "note"], strict=False)
        assert (table.column("id"), table.column("x")) == (["a", "b", "c"], ["1", "", "3"])
