import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from kneec.base.errors import InputError
from kneec.cli import kneec as command_line
from kneec.ledger import Ledger, LedgerEntry

BY_HAND = '{"name": "older-run", "planned_minutes": 207.7, "public_score": 0.912}'


@pytest.fixture
def book(tmp_path):
    return Ledger(tmp_path / "catalog.yaml")


def push(book, name):
    return book.add(LedgerEntry(name=name, outcome="pushing"))


def test_a_change_is_one_more_line_with_a_format(book):
    entry = push(book, "first")
    before = book.path.read_text()
    entry = book.update(entry, outcome="running", version=3)
    book.update(entry, outcome="running")
    [line] = book.path.read_text().removeprefix(before).splitlines()
    assert json.loads(line).keys() == {"format", "at", "id", "outcome", "version"}
    assert book.entries() == [entry]


@pytest.mark.parametrize("seed", range(5))
def test_a_merge_may_reorder_and_repeat_lines(book, seed):
    rng = random.Random(seed)
    entries = [push(book, f"kernel-{number}") for number in range(4)]
    for version in range(1, 20):
        book.update(rng.choice(entries), version=version, error=rng.choice([None, "two\nlines \u2028 é"]))
    expected, lines = book.entries(), book.path.read_text().splitlines(keepends=True)
    lines += rng.sample(lines, 5)
    book.path.write_text("".join(rng.sample(lines, len(lines))))
    assert book.entries() == expected


def test_writers_at_once_lose_nothing(book):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda number: push(book, f"kernel-{number}"), range(40)))
    assert {entry.id for entry in book.entries()} == {entry.id for entry in added}


@pytest.mark.parametrize("text", [f"{BY_HAND}\n", BY_HAND, f"\ufeff# mine\r\n\r\n  {BY_HAND}  \r\n"])
def test_a_result_added_by_hand_is_read_however_it_was_saved(book, text):
    book.path.write_bytes(text.encode())
    pushed = push(book, "first")
    assert book.entries() == [
        LedgerEntry(name="older-run", outcome="scored", planned_minutes=207.7, public_score=0.912),
        pushed,
    ]
    assert book.path.read_bytes().startswith(text.encode())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"name": "a", "public_scor": 0.9}', "did you mean 'public_score'"),
        ('{"name": "a"}', "has no `outcome`"),
        ('{"name": "a", "public_score": "0,9"}', "`public_score`"),
        ('{"name": "a", "public_score": NaN}', "`public_score`"),
        ('{"name": "a", "outcome": "timed out"}', "'timeout'"),
        ('{"name": "a", "name": "b"}', "a key twice"),
        ('{"name": "a", "outcome": "timeout", "at": "last week"}', "not a time"),
        ('{"name": "a", "outcome": "scored", "kernel": "a/../b"}', "`kernel`"),
        ('{"format": 2}', "upgrade kneec"),
        ('{"name": "a", "outc', "not a JSON object"),
        ("[1]", "not a JSON object"),
        ("=======", "merge conflict"),
    ],
)
def test_a_bad_line_is_pointed_at(book, line, words):
    book.path.write_text(f"{BY_HAND}\n{line}\n")
    with pytest.raises(InputError) as raised:
        book.entries()
    assert words in str(raised.value) and "ledger.jsonl:2:" in str(raised.value)


def test_status_lists_it_without_an_account(book, tmp_path):
    (tmp_path / "catalog.yaml").touch()

    def listed(*more):
        result = CliRunner().invoke(command_line, ["status", "--all", "--catalog", str(tmp_path), *more])
        assert result.exit_code == 0, result.output
        return result.output

    assert "records nothing yet" in listed()
    unknown = CliRunner().invoke(command_line, ["status", "--all", "knees", "--catalog", str(tmp_path)])
    assert unknown.exit_code == 2 and "run `kneec push SPEC`" in unknown.stderr
    book.path.write_text(f'{BY_HAND}\n{{"name": "too-long", "outcome": "timeout", "note": "[bold]mine"}}\n')
    *_, scored, timeout = (line.split() for line in listed().splitlines())
    assert (scored, timeout) == (
        ["older-run", "207.7", "scored", "0.912"],
        ["too-long", "timeout", "[bold]mine"],
    )
    assert json.loads(listed("--format", "json"))["entries"][0]["public_score"] == 0.912
