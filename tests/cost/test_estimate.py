"""The cost model, on a profile of round numbers."""

import json

import pytest

from kneec import InputError, estimate, load_catalog, load_spec
from kneec.spec.profile_schema import Figure, Profile
from kneec_runtime.plan import Compute, Task
from kneec_runtime.plan.host import reader_count
from tests.cost.round_profile import FROZEN, NET, PAIR, cost, figure, with_profile
from tests.support.small_catalog import STACK, command


def test_the_terms_by_hand(folder):
    assert cost(with_profile(folder)).minutes == pytest.approx(
        {
            "setup": (60 + 2 * 30) / 60,
            "decode": 0,  # The first study is read during set-up, and the others behind the lanes.
            "gpu": 60 * 2 * 10 * 0.1 / 60,
            "aggregation": (6 + 2 * 3) / 60,
            "total": 252 / 60,
            "slow": 1.5 * 252 / 60,
        }
    )


def test_gpu_is_the_slower_lane(folder):
    assert cost(with_profile(folder), studies=3).minutes["gpu"] == pytest.approx(2 * 2 / 60)


def test_reading_that_the_lanes_do_not_hide(folder):
    # Each reader has 60 studies of 5 s. The lanes' 120 s hide that much of the last 59.
    minutes = cost(with_profile(folder, read_seconds_per_group=3.5)).minutes
    assert minutes["decode"] == pytest.approx((59 * 5 - 120) / 60)


def test_the_first_study_is_hidden_only_as_far_as_set_up_lasts(folder):
    assert cost(with_profile(folder, read_seconds_per_group=148.5), studies=1).minutes[
        "decode"
    ] == pytest.approx(0.5)


def test_hidden_reading_drags(folder):
    minutes = cost(with_profile(folder, reading_drag=0.5)).minutes
    assert minutes["decode"] == pytest.approx(0.5 * 59 * 2 / 60)


def test_decode_is_priced_by_group_and_not_by_family(folder):
    with_profile(folder).catalog(inputs={"twin": STACK, "wider": {**STACK, "crop_mm": 150}})
    assert cost(folder.family("other", input="twin"), PAIR).minutes["decode"] == 0
    # Two groups take 4 s a study, which the lanes' 60 × 3.3 s no longer hide.
    apart = cost(folder.family("other", input="wider"), PAIR)
    assert apart.minutes["decode"] == pytest.approx((59 * 4 - 198) / 60)


def test_seconds_per_study_overrides_and_follows_the_windows(folder):
    with_profile(folder).family(windows=10, checkpoints=["a.pt", "b.pt"], seconds_per_study=3)
    assert cost(folder).minutes["gpu"] == pytest.approx(6)
    assert cost(folder, NET + "windows: {net: 5}").minutes["gpu"] == pytest.approx(3)


def test_a_file_is_read_once_at_the_mounts_rate(folder):
    with_profile(folder, weights_mb_per_second=1).family(
        checkpoints=[{"file": "a.pt", "key": k} for k in "xy"]
    )
    megabytes = 4 * 11.19  # ResNet-18 in fp32
    assert cost(folder).minutes["setup"] == pytest.approx((60 + 2 * 30 + megabytes) / 60, rel=1e-3)


def test_compiling_is_paid_once_an_encoder_and_batch_size(folder):
    with_profile(folder, {"resnet18@64": figure(0.1, compiled=True)}, compile_seconds=120).family(
        "other", windows=10
    )
    assert cost(folder, PAIR).minutes["setup"] == pytest.approx((60 + 3 * 30 + 120) / 60)
    assert cost(folder.family("other", windows=9), PAIR).minutes["setup"] == pytest.approx(6.5)


def test_compiling_is_charged_where_the_work_of_all_families_repays_it_and_gets_no_credit(folder):
    # A lane has 661 studies. Compiling repays itself from 225 s, which one member's work is below.
    with_profile(folder, {"resnet18@64": figure(0.02)}, compile_seconds=120)
    folder.family(windows=10).family("other", windows=10)
    alone, together = cost(folder, studies=None).minutes, cost(folder, PAIR, studies=None).minutes
    assert alone["setup"] == pytest.approx((60 + 30) / 60)
    assert together["setup"] == pytest.approx((60 + 2 * 30 + 120) / 60)
    assert together["gpu"] == pytest.approx(2 * alone["gpu"])
    assert cost(folder, PAIR, studies=3).minutes["setup"] == together["setup"]  # as in the visible run


@pytest.mark.parametrize(
    ("route", "compiles", "slowdown"), [("compiled", 1, 1), ("eager", 0, 1), ("fp32", 0, 2.4)]
)
def test_a_pinned_route_is_priced(folder, route, compiles, slowdown):
    minutes = cost(with_profile(folder, compile_seconds=120).family(windows=10, route=route)).minutes
    assert (minutes["setup"], minutes["gpu"]) == pytest.approx((1.5 + 2 * compiles, slowdown))


def test_padding_is_priced_on_a_gpu(folder):
    # Thirteen windows at 384 px run as two batches of seven.
    with_profile(folder, {"resnet18@384": figure(0.1)}).family(windows=13, resolution=384)
    assert cost(folder).minutes["gpu"] == pytest.approx(1.4)


@pytest.mark.parametrize(("traffic", "seconds"), [((10**9, 0), 0.1 + 2), ((), 0.1 + 0.4)])
def test_traffic_adds_to_arithmetic_and_is_typical_where_a_lock_lacks_it(folder, traffic, seconds):
    with_profile(folder, {}, traffic_gb_per_second=1).family(encoder="own_kind", windows=10)
    counted = SIZE.model_copy(update={"stage_traffic": traffic})
    assert cost(folder, net=(counted, ["ab"])).minutes["gpu"] == pytest.approx(10 * seconds)


SIZE = Compute(stage_gmac=(6, 4), stage_parameters=(2**29, 2**28), activation_values=0)


@pytest.mark.parametrize(("stages", "gmac", "gib"), [(["ab", "cd"], 20, 3), (["ab", "ac"], 14, 2)])
def test_a_shared_prefix_is_run_and_held_once(folder, stages, gmac, gib):
    priced = cost(with_profile(folder, {}), net=(SIZE, stages))
    assert priced.minutes["gpu"] == pytest.approx(10 * gmac / 100)
    # The lane itself, fp16 weights, and one encoder in fp32 for a batch that overflows.
    assert priced.gpu_gib == pytest.approx(1 + gib + 3, abs=0.05)


def test_a_model_that_is_locked_as_one_stage_is_held_in_fp32(folder):
    whole = Compute(stage_gmac=(10,), stage_parameters=(2**29 + 2**28,), activation_values=0)
    priced = cost(with_profile(folder, {}), net=(whole, ["a", "b"]))
    assert priced.gpu_gib == pytest.approx(1 + 2 * 3 + 3, abs=0.05)


@pytest.mark.parametrize(
    ("encoder", "megabytes"),
    [("convnext_base", 2 * 87.5), ("swin_base_patch4_window7_224", 4 * 86.8), ("own_kind", 4 * 90)],
)
def test_what_a_member_adds_to_a_gpu_without_a_lock(folder, encoder, megabytes):
    one, two = (
        cost(folder.family(encoder=encoder, checkpoints=files, seconds_per_study=1)).gpu_gib
        for files in (["a.pt"], ["a.pt", "b.pt"])
    )
    assert (two - one) * 2**30 / 1e6 == pytest.approx(megabytes + 13, rel=0.01)


@pytest.mark.parametrize(("keys", "share"), [({}, 1 / 4), ({"encoder_weights": FROZEN}, 1)])
def test_oof_runs_one_fold_a_study_but_a_shared_encoder_for_every_study(folder, keys, share):
    with_profile(folder).family(windows=10, checkpoints="f{fold}.pt", folds=4, **keys)
    spec = load_spec(folder.spec(NET))
    plans = spec.plan(), spec.plan().model_copy(update={"task": Task(kind="oof")})
    everyone, held_out = (estimate(plan, spec.catalog.profile).minutes["gpu"] for plan in plans)
    assert held_out == pytest.approx(share * everyone)


@pytest.mark.parametrize(("view", "passes"), [("plain", 2), ("reversed", 3)])
def test_equal_weights_share_work_only_on_equal_images(folder, view, passes):
    with_profile(folder, {}).family("other", windows=10, view=view)
    priced = cost(folder, PAIR, net=(SIZE, ["ab", "cd"]), other=(SIZE, ["ab"]))
    assert priced.minutes["gpu"] == pytest.approx(passes)


def test_a_frozen_encoder_runs_once_for_all_its_heads(folder):
    with_profile(folder).family(windows=10, checkpoints=["a.pt", "b.pt"], encoder_weights=FROZEN)
    assert cost(folder).minutes["gpu"] == pytest.approx(1)


def test_memory_stops_growing_once_the_queue_of_read_studies_is_full(folder):
    few, many = (cost(with_profile(folder), studies=count) for count in (128, 10_000))
    assert (few.host_gib, few.gpu_gib) == (many.host_gib, many.gpu_gib)
    assert 2 * 2 + 2 * 1 < few.host_gib < 7


@pytest.mark.parametrize(
    ("seconds", "kind", "readers"), [(0.01, "submit", 2), (1, "submit", 1), (1, "oof", 2)]
)
def test_memory_is_priced_for_the_readers_that_the_kernel_starts(folder, seconds, kind, readers):
    def host_gib(reader_gib):
        with_profile(folder, reader_host_gib=reader_gib).family(
            seconds_per_study=seconds, checkpoints=["a.pt", "b.pt"]
        )
        spec = load_spec(folder.spec(NET))
        plan = spec.plan().model_copy(update={"task": Task(kind=kind)})
        assert reader_count(plan, cores=2, lanes=2) == readers
        return estimate(plan, spec.catalog.profile).host_gib

    assert host_gib(2) - host_gib(1) == pytest.approx(readers)


def test_a_line_has_the_weakest_basis_of_its_figures(folder):
    def gpu_basis(_):
        return next(line.basis for line in cost(folder).lines if line.term == "gpu")

    for basis in ("measured", "published", "estimated"):
        assert gpu_basis(with_profile(folder, {"resnet18@64": figure(0.1, basis=basis)})) == basis
    assert gpu_basis(with_profile(folder, {})) == "estimated"
    assert gpu_basis(with_profile(folder).family(seconds_per_study=1)) == "estimated"


def test_an_encoder_without_a_price_is_an_error_and_never_a_zero(folder):
    folder.family(encoder="resnett18").family("other", encoder="own_kind").spec(PAIR)
    result = folder.build()
    assert (result.exit_code, folder.output.exists()) == (2, False)
    for said in ("price net", "price other", "`kneec lock`", "`seconds_per_study`", "mean 'resnet18'"):
        assert said in result.stderr
    assert cost(folder.family(encoder="own_kind", seconds_per_study=2)).minutes["gpu"] > 0
    nothing = Compute(stage_gmac=(0,), stage_parameters=(9,), activation_values=9)
    with pytest.raises(InputError, match="counted no compute"):
        cost(folder.family(), net=(nothing, ["a"]))


# With two members, 661 studies on a lane and 132 s of other terms.
@pytest.mark.parametrize(
    ("seconds", "keys", "overrun"),
    [
        (3, "cap: 69", None),
        (3, "cap: 68", "68.3 planned minutes are over the cap of 68"),
        (16, "", None),
        (17, "", "on a slow day it takes 565.1 minutes, over Kaggle's limit of 540"),
        (99, "trial: true", None),
    ],
)
def test_a_plan_must_fit_its_cap_and_a_slow_day(folder, seconds, keys, overrun):
    with_profile(folder).family(checkpoints=["a.pt", "b.pt"], seconds_per_study=seconds).spec(NET + keys)
    planned, built = command("plan", folder.spec_path), folder.build()
    assert planned.exit_code == built.exit_code == (1 if overrun else 0)
    assert folder.output.exists() == (overrun is None)
    assert f"Headroom: you {'must' if overrun or keys == 'trial: true' else 'can'}" in planned.stdout
    if overrun:
        assert overrun in built.stderr
        assert built.stderr.splitlines()[1].endswith("gpu: net")


@pytest.mark.parametrize(("figures", "kind"), [({"gpu_gib": 1.01}, "GPU"), ({"host_gib": 6.01}, "host")])
def test_not_even_a_trial_may_overrun_memory(folder, figures, kind):
    with_profile(folder, **figures).spec(NET + "trial: true")
    result = folder.build()
    assert (result.exit_code, folder.output.exists()) == (1, False)
    assert f"GiB of {kind} memory" in result.stderr
    assert "GiB  net" in result.stderr


def test_plan_as_json(folder):
    with_profile(folder).spec(NET + "cap: 100")
    shown = json.loads(command("plan", folder.spec_path, "--format", "json", "--studies", 120).stdout)
    assert (shown["format"], shown["name"], shown["cap"]) == (1, "my-spec", 100)
    assert shown["members"] == shown["unpinned"] == ["net/0", "net/1"]
    assert [(group["name"], group["families"]) for group in shown["groups"]] == [("stack15", ["net"])]
    assert shown["weights"]["Baker's"] == {"net/0": 0.5, "net/1": 0.5}
    assert list(shown["minutes"]) == ["setup", "decode", "gpu", "aggregation", "total", "slow"]
    assert sum(line["minutes"] for line in shown["lines"]) == pytest.approx(252 / 60)
    assert shown["headroom"] == pytest.approx(100 - 252 / 60)


def test_plan_as_text(folder):
    with_profile(folder).family("other").spec(NET + "per_finding: {MCL: {net: 1, other: 3}}")
    text = command("plan", folder.spec_path, "--detail").stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["MCL", "net", "25%,", "other", "75%"] in rows
    assert ["the", "other", "11", "findings", "net", "100%"] in rows
    assert ["net", "22.0", "measured"] in rows
    assert "you can add 320.9 minutes" in text  # 540 / 1.5 - 2,346 s


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("name: round", "name: round\nformat: 2", "format 2"),
        ("source: this test", "source: ' '", "`source` must be"),
        ("basis: measured", "basis: known", "choose from estimated, measured, published"),
        ("value: 100\n", "value: 0\n", "more than 0"),
    ],
)
def test_profiles_that_are_refused(folder, old, new, cause):
    path = with_profile(folder).path / "round.yaml"
    path.write_text(path.read_text().replace(old, new, 1))
    problem = folder.problem()
    assert cause in str(problem)
    assert problem.place.file == str(path)


def test_the_built_in_profile_calls_nothing_measured_and_no_guess_published(folder):
    profile = load_catalog(folder.catalog_path).profile
    values = [*(getattr(profile, name) for name in Profile.model_fields), *profile.encoders.values()]
    figures = [value for value in values if isinstance(value, Figure)]
    assert {each.basis for each in figures} == {"published", "estimated"}
    assert not [
        f for f in figures if f.basis == "published" and ("guess" in f.source or "taken to" in f.source)
    ]


def test_the_built_in_profile_gives_the_published_rate(folder):
    folder.family(encoder="coatnet_rmlp_2_rw_384.sw_in12k_ft_in1k", resolution=384, windows=64)
    assert cost(folder, studies=None).minutes["gpu"] == pytest.approx(661 * 64 / 42.9 / 60, rel=1e-4)
