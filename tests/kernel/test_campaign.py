"""One run of hundreds of damaged studies, with odd tables, I/O errors and failing workers and plug-ins."""

import copy
import errno
import random
import shutil
from collections import Counter

import numpy as np

from tests.support import dicom_files
from tests.support.oracle_runs import Oracle
from tests.support.scenes import Scene, write_tables

STUDIES = 220
KINDS = ("slices", "slices", "degraded", "failed")

# Appended to the example plug-ins. A white first slice tells the model to fail.
RAISING_RECIPE = """
sound_read = read

def read(study, settings):
    volume = sound_read(study, settings)
    if study.uid in {recipe_fails}:
        raise KeyError("the recipe's own fault")
    if study.uid in {model_fails}:
        volume.pixels[0] = 255
    return volume
"""
RAISING_MODEL = """
class MyNet(MyNet):
    def forward(self, batch):
        if (batch.volume[:, 0] == 255).all():
            raise RuntimeError("the model's own fault")
        return super().forward(batch)
"""
# Each takes a sound row of the series table. None of them may change a prediction.
ODD_ROWS = (
    lambda row: [row, row],
    lambda row: [row, f"{row.partition(',')[0]},,1,0,Axial"],
    lambda row: [row, ",series9,1,0,Axial"],
    lambda row: [row.replace(",1,0,", ",?,0,")],
    lambda row: [row.replace("Sagittal", "SAG")],
    lambda row: [row.replace("Sagittal", "")],
)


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


def append_code(path, code):
    """Returns the line of the code's `raise`."""
    path.write_text(path.read_text() + code)
    return max(number for number, line in enumerate(path.read_text().splitlines(), 1) if "raise " in line)


def write_odd_tables(scenes, odd_studies):
    scenes = [copy.copy(scene) for scene in scenes]
    for scene, make_odd in zip([one for one in scenes if one.uid in odd_studies], ODD_ROWS, strict=True):
        scene.rows = [*make_odd(scene.rows[0]), *scene.rows[1:]]
    write_tables(scenes)
    sample = scenes[0].root / "sample_submission.csv"
    sample.write_text("\n".join(sample.read_text().splitlines()[:4]))


def test_each_fault_ends_as_the_policy_says(zoo):
    rng = random.Random(7)
    shutil.rmtree(zoo.data)
    studies = [damaged_study(zoo.data, index, rng) for index in range(STUDIES)]
    scenes = [scene for scene, _ in studies]
    expected = {scene.uid: kind for scene, kind in studies}
    assert min(Counter(expected.values()).values()) > 40

    usable = [uid for uid, kind in expected.items() if kind == "slices"]
    rng.shuffle(usable)
    unlucky, (fatal,), recipe_fails, model_fails, odd = (
        [usable.pop() for _ in range(count)] for count in (3, 1, 2, 2, len(ODD_ROWS))
    )
    expected |= dict.fromkeys([fatal, *recipe_fails, *model_fails], "failed")
    write_odd_tables(scenes, odd)
    recipe = RAISING_RECIPE.format(recipe_fails=recipe_fails, model_fails=model_fails)
    recipe_line = append_code(zoo.root / "my_crop.py", recipe)
    model_line = append_code(zoo.root / "my_net.py", RAISING_MODEL)
    (zoo.root / "catalog.lock").unlink()

    # A study that kills three readers in a row is given up. The others are redone.
    readers = {uid: rng.randint(1, 2) for uid in unlucky} | {fatal: 3}
    lost = {"kill_lane": [3], "stop_lane": [70], "stop_reader": [90], "kill_while_writing": [40, 140]}
    plan = zoo.plan(["window", "window_bag", "own"], max_failed=0.4)
    run = zoo.run(
        plan,
        "cpu,cpu",
        kill_reader=readers,
        faltering_mount=[errno.EIO, errno.ESTALE, errno.ENOENT],
        settings={"STOPPED_SECONDS": 1},
        **lost,
    )
    write_tables(scenes)  # The oracle reads the sound tables.

    assert list(run.submission) == list(expected)
    damage = run.receipt.damage
    found = {
        uid: "failed" if uid in damage.failed else "degraded" if uid in damage.degraded else "slices"
        for uid in expected
    }
    assert found == expected
    assert run.receipt.restarts == sum(readers.values()) + sum(map(len, lost.values()))
    assert len(run.notes("faltered")) > 100
    assert (damage.irregular["odd_table_row"], damage.irregular["plane_from_orientation"]) == (3, 2)
    assert damage.irregular["row_without_study"] == 1
    counts = Counter(expected.values())
    assert (
        f"damaged files: {damage.slices}; degraded studies: {counts['degraded']}; "
        f"failed studies: {counts['failed']}"
    ) in run.log
    assert run.log.count(f'my_crop.py", line {recipe_line}, in read') == len(recipe_fails)
    assert run.log.count(f'my_net.py", line {model_line}, in forward') == len(model_fails)
    oracle, predicted = Oracle(zoo, plan), [uid for uid in expected if uid not in damage.failed]
    assert {member.studies for member in run.receipt.members} == {len(predicted)}
    assert max(oracle.gap(run, uid) for uid in predicted) < 1e-3
    median = np.median([run.submission[uid] for uid in predicted], axis=0)
    np.testing.assert_allclose([run.submission[uid] - median for uid in damage.failed], 0, atol=1e-12)
