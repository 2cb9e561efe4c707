"""Mistakes in a spec: where they are, what they are, and the fix."""

import random

import pytest

from kneec import KneecError
from kneec.base.files import TEXT_LIMIT
from tests.spec.test_language import NESTED, PAIR
from tests.support.small_catalog import command

LOOP = "blends:\n  one: {families: [two], reducer: prob}\n  two: {families: [one], reducer: prob}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
# The spec, then the line, column, message and help of its only problem.
CASES = [
    (PAIR + "reducer: rank", 3, 1, "duplicate key 'reducer'", "keep one"),
    (PAIR + "weigths: per_member", 3, 1, "unknown key 'weigths'", "did you mean 'weights'?"),
    ("families: [alpha]\nreducr: prob", 2, 1, "unknown key 'reducr'", "did you mean 'reducer'?"),
    ("families: [alpha]", 1, 1, "`reducer` is missing", "`reducer: prob`"),
    ("families: [alpha]\nreducer: Rank", 2, 10, "unknown reducer 'Rank'", "did you mean 'rank'?"),
    ("families: [alpha, xyz]\nreducer: prob", 1, 19, "unknown family", "choose from alpha, beta, gamma"),
    ("families: [alpha, alpha]\nreducer: prob", 1, 19, "listed twice", "give it a weight"),
    ("families: alpha, beta\nreducer: prob", 1, 11, "cannot be", "write [alpha, beta]"),
    ("families: [alpha: 2]\nreducer: prob", 1, 12, "must be text", "in `weights`"),
    ("families: []\nreducer: prob", 1, 1, "empty", "at least one"),
    (PAIR + "per_finding: {Fractur: [alpha]}", 3, 15, "unknown finding", "did you mean 'Fracture'?"),
    (PAIR + "per_finding: {ACL: [alpha], acl: [beta]}", 3, 29, "ACL is named twice", "keep one"),
    (PAIR + "per_finding: {ACL: {alpha: 0}}", 3, 15, "all these weights are zero", "at least one"),
    (
        PAIR + "per_finding: {ACL: {alpha: 1, gamma: 0}}",
        3,
        31,
        "gamma has weight in no finding",
        "take it out",
    ),
    (PAIR + "weights: {alpha: -1, beta: 1}", 3, 18, "at least 0", None),
    (PAIR + "weights: {alpha: .nan, beta: 1}", 3, 18, "finite", None),
    (PAIR + "weights: {alpha: 1e999, beta: 1}", 3, 18, "finite", None),
    (PAIR + "weights: {alpha: true, beta: 1}", 3, 18, "must be a number", None),
    (PAIR + "weights: {alpha: 0, beta: 0}", 3, 1, "all these weights are zero", "at least one"),
    (PAIR + "weights: {alpha: 1, beta: 0}", 1, 19, "beta has weight in no finding", "take it out"),
    (PAIR + "weights: {alpha: 1}", 3, 1, "lacks beta", "name each"),
    (PAIR + "weights: {alpha: 1, beta: 1, gamma: 1}", 3, 30, "gamma is not in `families`", "add it"),
    (PAIR + "weights: {alpha: 0,5, beta: 1}", 3, 20, "must be a number", "point, not a comma"),
    (PAIR + "weights: {alpha:2, beta: 1}", 3, 11, "must be a number", "space after the colon"),
    (PAIR + "cap: 9:00", 3, 6, "must be a number", "write minutes: 540"),
    (PAIR + "cap: 541", 3, 6, "at most 540", "`trial: true`"),
    (PAIR + "cap: 0", 3, 6, "more than 0", None),
    (PAIR + "max_failed: 1", 3, 13, "less than 1", None),
    (PAIR + "name: Pair", 3, 7, "not a kernel name", "5 to 50"),
    (PAIR + "name: ../../etc", 3, 7, "not a kernel name", "5 to 50"),
    (PAIR + "format: 2", 3, 9, "format 2", "upgrade kneec"),
    (PAIR + "windows: {gamma: 2}", 3, 11, "gamma is not in this ensemble", "take this line out"),
    ("families: [gamma]\nreducer: prob\nwindows: {gamma: 4}", 3, 18, "at most 3", None),
    (PAIR + "catalog: absent.yaml", 3, 10, "No such file", None),
    (PAIR + "catalog: my_spec.yaml", 3, 10, "is a spec, not a catalog", None),
    ("families: [one]\nreducer: prob\n" + LOOP, 4, 20, "cycle: one -> two -> one", "contain itself"),
    (PAIR + "blends: {idle: {families: [gamma], reducer: prob}}", 3, 10, "idle has weight in no", "take it"),
    (PAIR + "blends: {gamma: {families: [beta], reducer: prob}}", 3, 10, "also a family", "rename"),
    (BOMB, 16, 18, "once aliases are expanded", None),
    (PAIR + "cap: &me [*me]", 3, 11, "no finished anchor", None),
    (PAIR + "cap: " + "[" * 99, 3, 38, "levels deep", None),
    (PAIR + "cap: !!python/object/apply:os.getpid []", 3, 6, "is not allowed", None),
    (PAIR + "---\ncap: 3", 4, 1, "second document", None),
    (PAIR + "weights:\n\talpha: 1", 4, 1, "cannot start any token", "spaces, not tabs"),
    (PAIR + "cap:\xa0300\ntrial: true", 4, 1, "expected ':'", "line 3 has a no-break space"),
    ("reducer:\xa0prob\nfamilies: [alpha]", 2, 9, "not allowed", "line 1 has a no-break space"),
    (PAIR + "cap:300", 4, 1, "expected ':'", "space after the colon on line 3"),
    ("```yaml\n" + PAIR + "```", 1, 1, "cannot start any token", "Markdown"),
    ("", 1, 1, "the file is empty", None),
    ("alpha, beta", 1, 1, "expected lines of `key: value`", None),
]


@pytest.mark.parametrize(("text", "line", "column", "message", "help"), CASES, ids=[c[3] for c in CASES])
def test_one_mistake_gives_one_error(folder, text, line, column, message, help):
    problem = folder.problem(text)
    assert message in problem.message
    assert (problem.place.file, problem.place.line, problem.place.column) == (
        str(folder.spec_path),
        line,
        column,
    )
    assert help in problem.help if help else problem.help is None


def test_how_an_error_reads(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    folder.spec("\ufeffreducer: prob\r\nfamilies: [alpha, betta]\r\n")
    result = command("build", "my_spec.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == (
        "error: unknown family 'betta'\n"
        " --> my_spec.yaml:2:19\n"
        "  |\n"
        "2 | families: [alpha, betta]\n"
        "  |                   ^^^^^\n"
        "help: did you mean 'beta'?\n"
    )
    assert not folder.output.exists()


def test_errors_of_spec_and_catalog_come_at_once_in_order(folder):
    folder.family(input="stack51", source="mien")
    problems = folder.problems("cap: 9:00\nfamilies: [alfa, net]\nreducer: mean\nper_finding: {ALC: [beta]}")
    assert [(problem.place.file.endswith("catalog.yaml"), problem.message) for problem in problems] == [
        (False, "`cap` must be a number, not '9:00'"),
        (False, "unknown family 'alfa'"),
        (False, "unknown reducer 'mean'"),
        (False, "unknown finding 'ALC'"),
        (True, "unknown input 'stack51'"),
        (True, "unknown source 'mien'"),
    ]


def test_terminal_controls_are_spelled_out(folder):
    shown = str(folder.problem(PAIR + 'catalog: "\\e[2J\\u202e"'))
    assert "\\x1b[2J" in shown
    assert shown.replace("\n", "").isprintable()


def test_a_stem_that_is_no_kernel_name(folder):
    (spec := folder.path / "ab.yaml").write_text(PAIR)
    result = command("plan", spec)
    assert result.exit_code == 2
    assert "set `name`" in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PAIR.encode("utf-16"), "not UTF-8"),
        (PAIR.encode() + b"\0", "is not YAML"),
        (b"#" * (TEXT_LIMIT + 1), "limit of 8 MiB"),
        (PAIR.encode() + b"".join(b"key%d: 1\n" % n for n in range(20_000)), "and at least 451 more"),
    ],
    ids=["utf-16", "nul", "long", "many"],
)
def test_files_that_are_no_spec(folder, content, cause):
    folder.spec_path.write_bytes(content)
    result = folder.build()
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "absent.yaml"], "cannot read absent.yaml"),
        (["plan", "."], "Is a directory"),
        (["build", "catalog.yaml"], "is a catalog, not a spec"),
        (["biuld"], "did you mean 'build'?"),
    ],
)
def test_wrong_arguments(folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder.path)
    result = command(*arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_damaged_file_gives_a_plan_or_a_message(folder):
    draw, catalog = random.Random(1), folder.catalog_path.read_text()
    pieces = [*"[]{}:,-&*'\"#\n .0", "null", "all", "like: ", "<<: ", "1e9", "{fold}", "alpha", "~"]

    def damaged(text):
        at = draw.randrange(len(text))
        return text[:at] + draw.choice(pieces) + text[at + draw.choice([0, 1, 5]) :]

    outcomes = set()
    for turn in range(400):
        folder.catalog_path.write_text(damaged(catalog) if turn % 2 else catalog)
        try:
            plan = folder.plan(NESTED if turn % 2 else damaged(NESTED))
        except KneecError as error:
            assert str(error).startswith("error: ")
            outcomes.add("refused")
        else:
            assert all(sum(shares.values()) == pytest.approx(1) for shares in plan.member_shares().values())
            outcomes.add("planned")
    assert outcomes == {"refused", "planned"}
