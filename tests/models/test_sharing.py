"""Work that members or windows have in common is done once, and changes no prediction."""

from collections import Counter

import pytest

from benchmarks.frozen import VIT_EMBEDDING, freeze, with_stages
from kneec_runtime.models.prefixes import common_length
from tests.models import small
from tests.models.small import changed, family, gap, part

VOLUMES = small.volumes()


def images_by_stage(plan, folder, stage_calls, volumes=VOLUMES):
    """How many images each stage is given for one study, which is first held against the oracle."""
    lane = small.lane(plan, folder)
    stage_calls.clear()
    found = lane.predict(volumes).probabilities
    for each in plan.families:
        for index, member in enumerate(each.members):
            assert gap(found[member.name], small.oracle(each, folder, volumes, index)) < 1e-4
    counts = Counter()
    for stage, values in stage_calls:
        counts[stage] += len(values)
    return list(counts.values())


def locked(tested, folder):
    plan = small.plan(tested)
    return with_stages(plan, tested, small.paths(plan, folder))


def test_a_frozen_encoder_runs_once_for_the_heads_of_all_families(stage_calls, tmp_path):
    options = {"head": "token_attention", "encoder_weights": part("frozen.pt")}
    plan = small.plan(family(parts=[part("a.pt"), part("b.pt")], **options), family(name="more", **options))
    small.stand_ins(plan, tmp_path)
    assert images_by_stage(plan, tmp_path, stage_calls) == [12] * 5


def test_a_frozen_encoder_is_shared_up_to_where_its_features_are_read_differently(stage_calls, tmp_path):
    frozen = {"encoder": "test_vit", "head": "slot_attention", "encoder_weights": part("frozen.pt")}
    families = family(**frozen), family(name="focal", options={"features": "cls_mean_focal"}, **frozen)
    small.stand_ins(small.plan(*families), tmp_path)
    plan = small.plan(*(locked(each, tmp_path) for each in families))
    assert images_by_stage(plan, tmp_path, stage_calls) == [18] * (len(plan.members[0].stages) + 1)


@pytest.fixture
def partly_frozen(tmp_path):
    """a and c share three stages, and b shares one with both."""
    tested = family("test_vit", parts=[part(f"{name}.pt") for name in "abcd"])
    small.stand_ins(small.plan(tested), tmp_path)
    a, b, c, d = (tmp_path / f"{name}.pt" for name in "abcd")
    freeze(a, b, VIT_EMBEDDING)
    freeze(a, c, (*VIT_EMBEDDING, "blocks.0.", "blocks.1."))
    freeze(a, d, ("blocks.",))  # equal blocks, but on other inputs
    return locked(tested, tmp_path)


def test_frozen_first_blocks_are_found_by_the_lock_and_run_once(partly_frozen, stage_calls, tmp_path):
    first, *others = (member.stages for member in partly_frozen.members)
    assert [common_length(first, other) for other in others] == [1, 3, 0]
    assert images_by_stage(small.plan(partly_frozen), tmp_path, stage_calls) == [7] * (4 * len(first) - 4)


def test_a_lock_that_claims_too_much_shares_nothing_wrongly(partly_frozen, stage_calls, tmp_path):
    claimed = partly_frozen.members[0].stages
    lying = changed(partly_frozen, members=tuple(changed(m, stages=claimed) for m in partly_frozen.members))
    assert len(images_by_stage(small.plan(lying), tmp_path, stage_calls)) == 4 * len(claimed) - 4


def test_any_subset_of_members_predicts_as_in_the_whole(partly_frozen, tmp_path):
    lane = small.lane(small.plan(partly_frozen), tmp_path)
    whole = lane.predict(VOLUMES).probabilities
    for names in (["net/2"], ["net/1", "net/2"], ["net/0", "net/3"], []):
        found = lane.predict(VOLUMES if names else {}, names).probabilities
        assert list(found) == names and all(gap(found[name], whole[name]) == 0 for name in names)


def test_two_views_of_one_checkpoint_hold_one_encoder(stage_calls, tmp_path):
    plan = small.plan(family(), family(name="reversed", parts=[part("net.pt")], view="reversed"))
    small.stand_ins(plan, tmp_path)
    assert images_by_stage(plan, tmp_path, stage_calls) == [14] * 5


@pytest.mark.parametrize(
    ("tested", "absent", "images"),
    [
        (family(windows=26), (), 13),
        (family(windows=13), (1, 2, 3), 8),
        (family(head="slot_attention"), (0, 4), 12),
        (family(head="slot_attention"), range(6), 1),
    ],
    ids=["centres taken twice", "blank windows", "masked slots", "all masked"],
)
def test_equal_and_masked_windows_cost_nothing(tested, absent, images, stage_calls, tmp_path):
    plan = small.plan(tested)
    small.stand_ins(plan, tmp_path)
    assert images_by_stage(plan, tmp_path, stage_calls, small.volumes(absent=absent)) == [images] * 5


@pytest.mark.parametrize(("half", "checked_again"), [(False, False), (True, True)])
def test_only_cpu_lanes_trust_each_others_checks(half, checked_again, stage_calls, tmp_path):
    tested = family(parts=[part("a.pt"), part("b.pt")])
    plan = small.plan(tested)
    paths = small.stand_ins(plan, tmp_path)
    for index in range(2):
        stage_calls.clear()
        lane = small.Lane(plan, paths, small.device(half=half), index=index, scratch=tmp_path)
        assert bool(stage_calls) == (index == 0 or checked_again)
    assert list(lane.hashes) == ["net/1", "net/0"]
    assert (
        gap(lane.predict(VOLUMES).probabilities["net/1"], small.oracle(tested, tmp_path, VOLUMES, 1)) < 5e-3
    )
