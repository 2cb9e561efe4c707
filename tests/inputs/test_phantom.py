import csv

import cv2
import numpy as np
import pydicom

from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.local.phantom_protocol import draw_scans
from kneec_runtime.local.preview import write_preview
from tests.support.scenes import COMPETITION, SLOTS, STACK, groups


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_the_seed_decides_every_byte(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        write_phantoms(tmp_path / name, COMPETITION, 1, seed=seed, scale=0.1)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
    dataset = pydicom.dcmread(next(tmp_path.rglob("*.dcm")))
    assert 60 <= len(dataset) <= 85 and dataset.pixel_array.std() > 0


def test_studies_are_shaped_like_the_training_set():
    rng = np.random.default_rng(0)
    studies = [draw_scans(rng, 1.0, marked=False) for _ in range(300)]
    scans = [scan for study in studies for scan in study]
    assert all(3 <= len(study) <= 14 and len({scan.plane for scan in study}) == 3 for study in studies)
    assert 5.2 < len(scans) / 300 < 5.8
    assert 170 < sum(scan.slices for scan in scans) / 300 < 200
    assert 115e6 < sum(2 * scan.slices * scan.rows * scan.columns for scan in scans) / 300 < 145e6


def test_planted_marks_match_the_labels_in_both_recipes(tmp_path):
    labels = write_phantoms(tmp_path, COMPETITION, 4, split="train", scale=0.1, plant=True)
    with (tmp_path / "train.csv").open(newline="") as file:
        assert {row[0]: tuple(map(int, row[2:])) for row in list(csv.reader(file))[1:]} == labels
    stack = STACK.model_copy(update={"size": 64, "crop_mm": 120})
    slots = SLOTS.model_copy(update={"size": 64, "crop_mm": 120})
    with StudyReader(groups(stack, slots)) as reader:
        for study in list_studies(tmp_path, COMPETITION, "train"):
            planted = np.reshape(labels[study.uid], (3, 4)).astype(bool)
            for volume in reader.read(study).volumes.values():
                image = volume.pixels[-1] if len(volume.present) == 5 else volume.pixels[12]
                cells = [[image[y - 5 : y + 5, x - 4 : x + 4] for x in (8, 24, 40, 56)] for y in (13, 32, 51)]
                marked = np.abs(np.array(cells) - 118.0).mean(axis=(2, 3)) > 30
                assert (marked == planted).all() or (marked[:, ::-1] == planted).all()


def test_the_preview_shows_every_slice(scene, tmp_path):
    scene.add(), scene.add("Axial")
    write_preview(scene.study, groups(STACK, SLOTS), tmp_path / "new" / "sheet.png")
    sheet = cv2.imread(str(tmp_path / "new" / "sheet.png"), cv2.IMREAD_GRAYSCALE)
    areas = cv2.connectedComponentsWithStats((sheet != sheet[0, 0]).astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    assert (areas > 100 * 100).sum() == (6 + 4) + (6 + 6)
