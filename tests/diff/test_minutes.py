"""Minutes add up, are printed rounded, and say what they rest on."""

import re
from random import Random

import click
import pytest
import yaml

from kneec.base.files import DATA
from kneec.cost.basis import basis_shares, describe_basis
from kneec.cost.estimate import TERMS, estimate
from kneec.diff.views.markdown import render_markdown
from kneec.diff.views.text import render_text
from tests.diff.projects import PAIR, diff, project, random_project, said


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

    body = click.unstyle(render_text([one])).partition("\n")[2]
    printed = sum(map(float, re.findall(r"([+-]\d+\.\d) min ", body)))
    assert printed == pytest.approx(one.added_minutes, abs=0.05 * len(one.causes))
    (by_term,) = tables(render_markdown([one]))
    for row, term in zip(by_term, [*TERMS, "total", "slow"], strict=True):
        assert row[3:5] == [f"{old[term]:.1f}", f"{new[term]:.1f}"]
        assert float(row[1] or 0) == pytest.approx(float(row[4]) - float(row[3]))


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
    assert "min published" in said(diff(project(), project(windows={"gated80": 40})))


@pytest.mark.parametrize(
    ("amounts", "words"),
    [
        ((0, 0, 0), "estimated"),
        ((1, 0, 999), "estimated"),
        ((9999, 0, 1), "99% measured"),
        ((1, 0, 0), "measured"),
        ((0, 1, 0), "published"),
        ((6, 3, 1), "60% measured, 30% published"),
    ],
)
def test_a_mixed_basis_in_words(amounts, words):
    assert (
        describe_basis(basis_shares(zip(amounts, ("measured", "published", "estimated"), strict=True)))
        == words
    )


def test_reading_that_the_gpus_no_longer_hide_is_a_knock_on_effect():
    text = said(diff(project("dino_base"), project("dino_base", windows={"dino_base": 1})))
    assert "knock-on effects ~ slots12 less of its reading overlaps the GPUs' work +" in text


def test_a_new_profile_is_a_change_of_cost_alone():
    new = project().edited({"catalog.profile": "profile.yaml"})
    profile = yaml.safe_load((DATA / "t4_profile.yaml").read_text(encoding="utf-8"))
    new.others["profile.yaml"] = yaml.safe_dump(profile)
    assert not diff(project(), new).changed
    new.others["profile.yaml"] = yaml.safe_dump(profile | {"name": "one-lane", "lanes": 1})
    one = diff(project(), new)
    assert not one.predictions_changed
    assert one.added_minutes > 100
    assert "gpu time, with the new timings" in said(one)


def test_headroom_names_the_limit_that_comes_first():
    assert "min under the cap of 300" in said(diff(project(), project(cap=300)))
    assert "min before a slow day passes Kaggle's limit of 540" in said(diff(project(cap=300), project()))


def test_an_over_cap_spec_is_compared_like_any_other():
    text = said(diff(project(cap=200), project(*PAIR, "coupled64_seed2", cap=200)))
    assert "min OVER THE CAP of 200" in text
    assert "! cannot be built:" in text
    assert "+ coupled64_seed2" in text


@pytest.mark.parametrize("entry", [{"oof": "oof/new.csv"}, {"like": "gated80", "encoder": "unheard_of_net"}])
def test_a_family_without_a_price_makes_the_total_a_lower_bound(entry):
    one = diff(project(), project(*PAIR, "new").edited({"catalog.families.new": entry}))
    assert one.new_budget.unpriced == ("new",)
    assert "for what can be priced" in said(one)
    assert "→ at least " in said(one)
    assert "! cannot be built:" in said(one)
