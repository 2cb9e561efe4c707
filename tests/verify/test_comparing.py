"""Which studies are run, and `--against`."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import yaml

from kneec.workflows.verify.running import LocalRunner
from tests.verify.project import FINDINGS, causes, percentiles, sigmoid


def test_a_rank_blend_of_test_studies_is_reproduced_by_the_real_kernel(project):
    test = project.studies.test
    members = [
        *project.logits(project.family("first"), test),
        *project.logits(project.family("second"), test),
    ]
    table = project.write("submission.csv", np.mean(list(map(percentiles, members)), axis=0), uids=test)
    project.spec(reducer="rank")
    result = project.report("--against", table, "--studies", "5")["submission"]
    assert (result["verdict"], sorted(result["studies"])) == ("pass", sorted(test))
    assert project.status() == {"first": True, "second": True}


@pytest.mark.parametrize("count", [2, 4, 6, 10])
def test_the_studies_are_spread_over_folds_and_sides_and_shared_by_families(project, plans, count):
    project.sound_family("first")
    project.sound_family("second")
    results = project.report("--studies", count)
    studies = results["first"]["studies"]
    assert list(studies) == list(results["second"]["studies"]) and len(studies) == count
    by_member = Counter(each["members"][0] for each in studies.values())
    assert max(by_member.values()) == -(-count // 3)
    assert Counter(map(project.studies.sides.get, studies)) == {"left": count // 2, "right": count // 2}
    assert project.status()["first"] == (count >= 3 or "it has passed for only 2 of its 3 members")


def test_a_folder_with_only_some_of_the_studies_is_enough(project, plans, tmp_path):
    project.sound_family("net")
    kept, folder = project.studies.train[-6:], tmp_path / "partial"
    absent = shutil.ignore_patterns(*project.studies.train[:-6], *project.studies.test)
    project.studies = replace(
        project.studies, folder=shutil.copytree(project.studies.folder, folder, ignore=absent)
    )
    assert sorted(project.report()["net"]["studies"]) == sorted(kept)
    test = project.studies.test
    table = project.write("theirs.csv", sigmoid(project.logits(project.weights["net"], test)[0]), uids=test)
    refusal = project.verify("--against", table)
    assert refusal.exit_code == 2 and "the data have none of the studies" in refusal.stderr


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_member_a_family_and_the_submission_are_compared_on_either_split(project, plans, split):
    uids = getattr(project.studies, split)
    first, second = (project.logits(project.family(name), uids) for name in ("first", "second"))
    project.spec(weights={"first": 3, "second": 1})

    def verdict(values, *options, header=FINDINGS):
        (result,) = project.report(
            "--against", project.write("t.csv", values, header, uids), *options
        ).values()
        return result["verdict"], causes(result)

    assert verdict(first[1], "--as", "first/1") == ("pass", [])  # as logits
    assert project.status() == {"first": "it has passed for only 1 of its 3 members", "second": None}
    assert verdict(sigmoid(first[1]), "--as", "first/0") == ("mismatch", [])
    assert verdict(sigmoid(first[1]), "--as", "first") == ("mismatch", ["blend"])
    assert verdict(sigmoid(first.mean(axis=0)), "--as", "first") == ("mismatch", ["blend"])
    assert verdict(sigmoid(first[1] / 2), "--as", "first/1") == ("mismatch", ["scale"])
    assert verdict(sigmoid(sigmoid(first[1])), "--as", "first/1") == ("mismatch", ["logits"])
    both = np.hstack([sigmoid(first).mean(axis=0), sigmoid(second).mean(axis=0)])
    header = [f"{prefix}_{finding}" for prefix in "ab" for finding in FINDINGS]
    assert verdict(both, "--as", "first", "--columns", "a_{finding}", header=header) == ("pass", [])
    assert project.status() == {"first": True, "second": None}
    assert verdict(0.5 * both[:, :12] + 0.5 * both[:, 12:]) == ("mismatch", [])
    assert verdict(0.75 * both[:, :12] + 0.25 * both[:, 12:]) == ("pass", [])
    assert project.status() == {"first": True, "second": True}


def test_the_tables_of_several_members_share_one_run(project, plans):
    test = project.studies.test
    members = sigmoid(project.logits(project.family("net"), test))
    options = []
    for index, values in enumerate([*members[:2], members[2][::-1], members.mean(axis=0)]):
        subject = f"net/{index}" if index < 3 else "submission"
        options += ["--against", project.write(f"{index}.csv", values, uids=test), "--as", subject]
    verdicts = {name: result["verdict"] for name, result in project.report(*options).items()}
    assert verdicts == {"net/0": "pass", "net/1": "pass", "net/2": "mismatch", "submission": "pass"}
    assert len(plans) == 1


def test_members_without_folds_may_have_written_their_mean(project, plans):
    weights = project.family("net", checkpoints=["net0.safetensors", "net1.safetensors"], folds=None)
    project.write("net.csv", sigmoid(project.logits(weights[:2], project.studies.train)).mean(axis=0))
    assert project.verify().exit_code == 0
    assert project.status() == {"net": True}


def test_a_family_that_counts_too_little_is_not_verified_by_the_submission(project, plans):
    test = project.studies.test
    project.family("light")
    table = project.write(
        "t.csv", sigmoid(project.logits(project.family("heavy"), test)).mean(axis=0), uids=test
    )
    project.spec(weights={"light": 1, "heavy": 999})
    result = project.verify("--against", table)
    assert result.exit_code == 0 and "does not verify light/0, light/1, light/2" in result.stderr
    assert project.status() == {"heavy": True, "light": None}


def test_a_rank_blend_allows_for_a_near_tie_but_needs_all_its_studies(project, plans):
    train = project.studies.train
    members = sigmoid(project.logits(project.family("net"), train))
    project.spec(reducer="rank")
    noisy = members + np.random.default_rng(0).uniform(-0.002, 0.002, members.shape)
    exact, swapped = (np.mean(list(map(percentiles, each)), axis=0) for each in (members, noisy))
    assert np.abs(exact - swapped).max() > 0.01
    table = project.write("t.csv", swapped)
    assert project.report("--against", table)["submission"]["verdict"] == "pass"
    refusal = project.verify("--against", table, "--studies", "10")
    assert refusal.exit_code == 2 and "--studies 24" in refusal.stderr
    cropped = sigmoid(project.logits(project.weights["net"], train, crop=130))
    project.write("t.csv", np.mean(list(map(percentiles, cropped)), axis=0))
    assert project.report("--against", table)["submission"]["verdict"] == "mismatch"


def test_a_table_with_a_fold_column_is_taken_for_held_out_predictions(project, plans):
    values = sigmoid(project.held_out(project.family("net", oof=None)))
    assert "has no `oof` table" in project.verify().stderr
    table = project.write("t.csv", values)
    assert causes(project.report("--against", table, "--as", "net")["net"]) == ["blend"]
    project.write("t.csv", values, folds=project.folds)
    assert project.report("--against", table, "--as", "net")["net"]["verdict"] == "pass"


def test_fold_numbers_that_count_from_one_are_told_from_the_members_own(project, plans):
    project.sound_family("net")
    project.write("folds.csv", np.empty((len(project.folds), 0)), [], folds=project.folds + 1)
    (cause,) = project.report()["net"]["causes"]
    assert "shifted: 0 is 1, 1 is 2, 2 is 3" in cause["text"]
    project.edit("net", **yaml.safe_load(cause["catalog_line"]))
    assert project.verify().exit_code == 0


def test_one_checkpoint_without_a_fold_is_told_which_fold_it_held_out(project, plans):
    project.sound_family("net", checkpoints="net1.safetensors", folds=None)
    shown = project.verify().stdout
    assert 'checkpoints: [{file: "net1.safetensors", fold: 1}]' in shown
    assert all(finding in shown for finding in FINDINGS)


def test_a_study_that_the_kernel_fails_is_a_mismatch(project, plans, monkeypatch):
    def failing(runner, plan, run=LocalRunner.run):
        output = run(runner, plan)
        output.receipt.damage.failed[output.studies[0]] = "no usable image"
        return output

    monkeypatch.setattr(LocalRunner, "run", failing)
    project.sound_family("net")
    result = project.report()["net"]
    assert (result["verdict"], causes(result), len(result["studies"])) == ("mismatch", ["failed"], 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--family", "nett"], "did you mean 'net'"),
        (["--as", "net"], "only with --against"),
        (["--against", "absent.csv"], "does not exist"),
        (["--against", "absent.csv", "--as", "net/3"], "no family or member 'net/3'"),
        (["--against", "a.csv", "--against", "b.csv"], "one --as for each"),
        (["--kaggle"], "either --data DIR or --kaggle"),
        (["--tolerance", "nan"], "--tolerance"),
    ],
)
def test_bad_options_are_refused_before_any_run(project, plans, options, message):
    project.sound_family("net")
    result = project.verify(*options)
    assert (result.exit_code, plans) == (2, []) and message in result.stderr
