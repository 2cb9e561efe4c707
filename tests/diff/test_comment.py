"""A comment holds users' names as text, and fits GitHub."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from kneec.base.files import DATA
from kneec.diff.compare import compare
from kneec.diff.sides import DiffSide, read_side
from kneec.diff.views.markdown import MARKER, render_markdown
from kneec.diff.views.text import render_text
from tests.diff.projects import PAIR, diff, project

LIMIT = 65_536
ODD = [
    "@WORD #1 **WORD** [WORD](WORD) :smile: $WORD$",
    "</details><b>WORD</b><!-- WORD",
    "`WORD` | WORD ``` WORD `````",
    "WORD\n```\n# WORD\r\n~~~\u2028WORD",
    "\x1b[2JWORD\u202e\x07",
]


def outside_code(markdown):
    """All that a Markdown reader does not take for code."""
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    return "\n".join(token.content for token in tokens if token.type not in ("fence", "code_inline"))


def assert_sound(markdown):
    prose = outside_code(markdown)
    assert markdown.startswith(MARKER)
    assert len(markdown.encode()) <= LIMIT
    assert "WORD" not in prose
    assert prose.count("<details>") == prose.count("</details>") == markdown.count("\n<details>")


def with_odd_text(odd):
    """Wherever a user may type freely."""
    line = "".join(filter(str.isprintable, odd)).replace("*", "_")
    competition = yaml.safe_load((DATA / "rsna_knee.yaml").read_text(encoding="utf-8"))
    competition["findings"][0] = odd
    new = project(*PAIR, "own", "_WORD_", per_finding={odd: ["own"]}).edited(
        {
            "catalog.competition": "competition.yaml",
            "catalog.families._WORD_": {"like": "own", "options": {odd: odd}},
            "catalog.families.own.options": {odd: odd},
            "catalog.families.gated80.checkpoints": [{"file": f"x{line}.pt", "key": odd}],
            "catalog.families.gated80.folds": None,
        }
    )
    new.others["competition.yaml"] = yaml.safe_dump(competition)
    new.others["net.py"] += f"'''\n{odd}\n'''\n"
    return new


@pytest.mark.parametrize("odd", ODD)
def test_users_text_stays_text(odd):
    changed = diff(project(*PAIR, "own"), with_odd_text(odd))
    side = project().side()
    named = compare(DiffSide(odd, Path(odd)), replace(side, plan=side.plan.model_copy(update={"name": odd})))
    broken = read_side(Path("spec.yaml"), project(odd))
    diffs = [
        changed,
        named,
        compare(side, broken),
        compare(broken, side),
        compare(DiffSide(odd, Path(odd)), replace(broken, label=odd)),
    ]
    for some in (*([one] for one in diffs[:2]), diffs):
        markdown = render_markdown(some)
        assert "WORD" in markdown
        assert_sound(markdown)
        uncoloured = re.sub(r"\x1b\[\d+m", "", render_text(some))
        assert all(line.isprintable() for line in uncoloured.split("\n"))


@pytest.fixture(scope="module")
def large():
    """83 families with the longest names, each with its own weight in four findings."""
    names = [f"WORD{index:02}".ljust(80, "é") for index in range(83)]
    families = {
        f"catalog.families.{name}": {"like": "dino_base", "checkpoints": f"{index}_f{{fold}}.pt"}
        for index, name in enumerate(names)
    }
    weights = {
        f: {n: i * len(f) + 1 for i, n in enumerate(names)} for f in ("ACL", "Effusion", "Contusion", "PF OA")
    }
    return diff(project(), project(*names, per_finding=weights).edited(families))


@pytest.mark.parametrize("count", [1, 4])
def test_a_large_change_gives_up_detail_to_fit(large, count):
    markdown = render_markdown([large] * count, [])
    assert_sound(markdown)
    assert markdown.count("### `spec.yaml`") == markdown.count("OVER THE CAP") == count
    assert "more lines" in markdown
    in_view = re.sub(r"<details>.*</details>", "", markdown.split("### ")[1], flags=re.DOTALL)
    assert len(in_view.splitlines()) < 50


def test_a_long_diff_still_shows_everyone_who_joins_or_leaves():
    names = [f"new{index}" for index in range(16)]
    new = project(*names, reducer="rank").edited({f"catalog.families.{n}": {"like": "own"} for n in names})
    in_view, _, folded = render_markdown([diff(project(), new)]).partition("<details>")
    assert all(f"+ {name} " in in_view for name in names)
    assert all(words in in_view for words in ("- gated80", "reducer prob → rank", "32 added, 10 removed"))
    assert "weight 0 →" not in in_view
    assert folded.count("weight 0 →") == 16


def test_of_very_many_specs_those_that_have_a_problem_are_kept():
    fine, over = diff(project(), project(reducer="rank")), diff(project(), project(cap=10))
    markdown = render_markdown([*[fine] * 900, over], [])
    assert_sound(markdown)
    assert "OVER THE CAP" in markdown
    left_out = int(re.search(r"and (\d+) more specs\.$", markdown)[1])
    assert markdown.count("### ") + left_out == 901


@pytest.mark.parametrize(("count", "is_shown"), [(30, True), (300, False)])
def test_a_plug_ins_long_lines_are_cut_and_its_source_goes_if_it_still_does_not_fit(count, is_shown):
    new = project("own")
    new.others["net.py"] += f"# WORD {'é' * 5000}\n" * count
    markdown = render_markdown([diff(project("own"), new)])
    assert_sound(markdown)
    assert "plug-in sha256" in markdown
    assert (f"+{count} -0 lines" in markdown) == is_shown


def test_the_marker_counts_the_specs_that_changed():
    assert render_markdown([], ["a.yaml"]).startswith(f"{MARKER} format=1 changed=0 -->\n")
    assert render_markdown([diff(project(), project(cap=300))], []).startswith(
        f"{MARKER} format=1 changed=1 -->\n"
    )
