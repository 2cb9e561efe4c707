"""Hundreds of damaged studies in one run, whose workers are killed as it goes."""

import random
import shutil
from collections import Counter

import numpy as np

from tests.support import dicom_files
from tests.support.oracle_runs import Oracle
from tests.support.scenes import Scene, write_tables

STUDIES = 220
KINDS = ("slices", "slices", "degraded", "failed")


def remove(path):
    path.unlink()


def damaged_study(root, index, rng):
    """A study, and the outcome that its damage calls for. Both recipes choose each of its three series."""
    scene, kind = Scene(root, f"study{index}", seed=index), rng.choice(KINDS)
    series = [scene.add(plane, count=rng.randint(7, 9)) for plane in ("Sagittal", "Coronal", "Axial")]
    if kind == "slices":
        for paths in rng.sample(series, rng.randint(1, 3)):
            rng.choice(dicom_files.DAMAGES)(rng.choice(paths))
        return scene, kind
    for paths in rng.sample(series, 3 if kind == "failed" else rng.randint(1, 2)):
        if rng.random() < 0.2:
            shutil.rmtree(paths[0].parent)
            continue
        for path in paths:
            rng.choice([*dicom_files.DAMAGES, remove])(path)
    return scene, kind


def test_each_fault_ends_as_the_policy_says(zoo):
    rng = random.Random(7)
    shutil.rmtree(zoo.data)
    studies = [damaged_study(zoo.data, index, rng) for index in range(STUDIES)]
    write_tables([scene for scene, _ in studies])
    expected = {scene.uid: kind for scene, kind in studies}
    assert min(Counter(expected.values()).values()) > 40

    # A study that kills three readers in a row is given up. The others are redone.
    *unlucky, fatal = rng.sample([uid for uid, kind in expected.items() if kind == "slices"], 7)
    expected[fatal] = "failed"
    readers = {uid: rng.randint(1, 2) for uid in unlucky} | {fatal: 3}
    lanes, replies = [3, 70], [40, 140]
    plan = zoo.plan(["window", "window_bag"], max_failed=0.4)
    run = zoo.run(plan, "cpu,cpu", kill_reader=readers, kill_lane=lanes, kill_while_writing=replies)

    assert list(run.submission) == list(expected)
    damage = run.receipt.damage
    found = {
        uid: "failed" if uid in damage.failed else "degraded" if uid in damage.degraded else "slices"
        for uid in expected
    }
    assert found == expected
    assert run.receipt.restarts == sum(readers.values()) + len(lanes) + len(replies)
    oracle, predicted = Oracle(zoo, plan), [uid for uid in expected if uid not in damage.failed]
    assert {member.studies for member in run.receipt.members} == {len(predicted)}
    assert max(oracle.gap(run, uid) for uid in predicted) < 1e-3
    median = np.median([run.submission[uid] for uid in predicted], axis=0)
    np.testing.assert_allclose([run.submission[uid] - median for uid in damage.failed], 0, atol=1e-12)
