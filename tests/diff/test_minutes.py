"""Minutes add up, both exactly and as printed, and say what they rest on."""

import re
from random import Random

import click
import pytest
import yaml

from kneec.base.files import DATA
from kneec.cost.estimate import estimate
from kneec.diff.minutes import TERMS
from kneec.diff.views.markdown import render_markdown
from kneec.diff.views.rows import apportion, basis
from kneec.diff.views.text import render_text
from tests.diff.projects import PAIR, diff, project, random_project, said


def tenths(text):
    return round(10 * float(text or 0))


def tables(markdown):
    blocks = [block.splitlines()[2:] for block in markdown.split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in row.split("|")[1:-1]] for row in block] for block in blocks]


@pytest.mark.parametrize("seed", range(40))
def test_causes_and_terms_add_up_to_the_change_in_the_planned_total(seed):
    random = Random(seed)
    one = diff(random_project(random), random_project(random))
    old, new = (estimate(side.plan, side.catalog.profile).minutes for side in (one.old, one.new))
    assert one.added_minutes == pytest.approx(new["total"] - old["total"], abs=1e-6)
    for term in TERMS:
        moved = sum(cause.terms.get(term, 0) for cause in one.causes)
        assert moved == pytest.approx(new[term] - old[term], abs=1e-6)

    total = round(10 * new["total"]) - round(10 * old["total"])
    body = click.unstyle(render_text([one])).partition("\n")[2]
    assert sum(map(tenths, re.findall(r"([+-]\d+\.\d) min ", body))) == total
    by_term, *by_cause = tables(render_markdown([one]))
    for column in 1, 3, 4:
        assert sum(tenths(row[column]) for row in by_term[:4]) == tenths(by_term[4][column])
    assert tenths(by_term[4][1]) == total
    causes = by_cause[0] if by_cause else []
    assert sum(tenths(row[1]) for row in causes) == total
    assert all(sum(map(tenths, row[3:])) == tenths(row[1]) for row in causes)


def test_rounding_keeps_the_total_and_each_part_near():
    random = Random(0)
    for _ in range(500):
        parts = [random.uniform(-3, 3) * random.choice([1, 0.01]) for _ in range(random.randint(1, 30))]
        rounded = apportion(parts, total := round(10 * sum(parts)))
        assert sum(rounded) == total
        assert all(abs(count - 10 * part) <= 1.5 for count, part in zip(rounded, parts, strict=True))


def test_a_newcomer_that_shares_work_costs_only_what_it_adds():
    frozen = {"catalog.families.coupled64.encoder_weights": {"source": "public", "file": "encoder.pt"}}
    one = diff(
        project("coupled64_seed2").edited(frozen), project("coupled64", "coupled64_seed2").edited(frozen)
    )
    minutes = {cause.subject: cause.minutes for cause in one.causes}
    assert "coupled64_seed2" not in minutes
    assert 0 < minutes["coupled64"] < 0.2 * one.old_budget.cost.total


def test_each_figure_says_whether_it_was_measured():
    profile = yaml.safe_load((DATA / "t4_profile.yaml").read_text(encoding="utf-8"))
    profile["encoders"] = {
        "vit_small_patch14_dinov2@336": {"value": 0.01, "basis": "measured", "source": "a test"}
    }
    profile["readers"] = 100  # All reading stays hidden, and so costs the same.
    old = project("dino_base", "own").edited({"catalog.profile": "profile.yaml"})
    old.others["profile.yaml"] = yaml.safe_dump(profile)
    text = said(diff(old, old.edited({"windows.dino_base": 5, "catalog.families.own.seconds_per_study": 1})))
    # 661 studies a lane: 5 members × 30 images × 0.01 s less, and 2 members × 0.5 s more.
    assert "windows 10 → 5 -16.5 min measured" in text
    assert "seconds_per_study 0.5 → 1 +11.0 min estimated" in text
    assert "knees -5.5 min, 60% measured" in text
    assert [basis(share) for share in (0, 0.001, 0.9999, 1)] == [
        "estimated",
        "estimated",
        "99% measured",
        "measured",
    ]


def test_reading_that_the_gpus_no_longer_hide_is_a_knock_on_effect():
    text = said(diff(project("dino_base"), project("dino_base", windows={"dino_base": 1})))
    assert "knock-on effects ~ slots12 less reading hides behind the GPUs +" in text


def test_a_new_profile_is_a_change_of_cost_alone():
    new = project().edited({"catalog.profile": "profile.yaml"})
    profile = yaml.safe_load((DATA / "t4_profile.yaml").read_text(encoding="utf-8"))
    new.others["profile.yaml"] = yaml.safe_dump(profile)
    assert not diff(project(), new).changed
    new.others["profile.yaml"] = yaml.safe_dump(profile | {"name": "one-lane", "lanes": 1})
    one = diff(project(), new)
    assert not one.predictions_changed
    assert one.added_minutes > 100
    assert "gpu time, priced anew" in said(one)


def test_headroom_names_the_limit_that_comes_first():
    assert "min under the cap of 300" in said(diff(project(), project(cap=300)))
    assert "min before a slow day passes Kaggle's limit of 540" in said(diff(project(cap=300), project()))


def test_an_over_cap_spec_is_compared_like_any_other():
    text = said(diff(project(cap=200), project(*PAIR, "coupled64_seed2", cap=200)))
    assert "min OVER THE CAP of 200" in text
    assert "! build stops:" in text
    assert "+ coupled64_seed2" in text


@pytest.mark.parametrize("entry", [{"oof": "oof/new.csv"}, {"like": "gated80", "encoder": "unheard_of_net"}])
def test_a_family_without_a_price_makes_the_total_a_lower_bound(entry):
    one = diff(project(), project(*PAIR, "new").edited({"catalog.families.new": entry}))
    assert one.new_budget.unpriced == ("new",)
    assert "for what can be priced" in said(one)
    assert "→ at least " in said(one)
    assert "! build stops:" in said(one)
