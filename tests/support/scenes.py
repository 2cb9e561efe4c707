"""One small study, built series by series, and read by both the runtime and the oracle."""

from importlib.resources import files

import numpy as np
import yaml

from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.plan import Competition, Group, SlotsInput, StackInput
from tests.support import dicom_files
from tests.support.oracle_pixels import pixels_agree, slots_volume

COMPETITION = Competition(**yaml.safe_load((files("kneec") / "data/rsna_knee.yaml").read_text()))
STACK = StackInput(slices=(6, 4, 4, 3, 4), span=(0.0, 1.0), crop_mm=140, size=32)
SLOTS = SlotsInput(slices=6, span=(0.0, 1.0), crop_mm=130, size=32)
OLDER = SLOTS.model_copy(update={"older_rules": ("fallback", "order", "side", "undecodable")})
AXES = {"Sagittal": (0, 1, 0, 0, 0, -1), "Coronal": (1, 0, 0, 0, 0, -1), "Axial": (1, 0, 0, 0, 1, 0)}


def groups(*inputs):
    return [Group(name=str(index), input=settings) for index, settings in enumerate(inputs)]


def read_checked(root, study, *inputs):
    """Reads with the runtime, and holds every slot against the oracle."""
    with StudyReader(groups(*inputs)) as reader:
        reading = reader.read(study)
    for settings, volume in zip(inputs, reading.volumes.values(), strict=True):
        pixels, present = slots_volume(root, "test", study.uid, settings)
        assert volume.present == present
        borders = np.cumsum(settings.slot_sizes)[:-1]
        assert all(map(pixels_agree, np.split(volume.pixels, borders), np.split(pixels, borders))), settings
    return reading


class Scene:
    def __init__(self, root, uid="study", seed=0):
        self.root, self.uid, self.rows, self.rng = root, uid, [], np.random.default_rng(seed)

    def noise(self, shape=(48, 48), low=0, high=2000, dtype=np.uint16):
        return self.rng.integers(low, high, shape).astype(dtype)

    def add(self, plane="Sagittal", flag=1, count=6, pixels=None, centre_x=40, **tags):
        """A series of a 160 mm field, with shuffled names. Returns its files in geometric order."""
        series = f"series{len(self.rows)}"
        self.rows.append(f"{self.uid},{series},{flag},0,{plane}")
        across, down = np.reshape(AXES[plane], (2, 3))
        folder = self.root / "test_series" / self.uid / series
        paths = [folder / f"{number}.dcm" for number in self.rng.permutation(count)]
        for index, path in enumerate(paths):
            image = self.noise() if pixels is None else pixels(index)
            middle = np.array([centre_x, 0, 0]) + (index - count // 2) * np.cross(across, down)
            usual = {
                "SeriesDescription": "pd_fs" if flag else "t1",
                "InstanceNumber": count - index,
                "ImagePositionPatient": (middle - 80 * (across + down)).tolist(),
                "ImageOrientationPatient": list(AXES[plane]),
                "PixelSpacing": [round(160 / side, 4) for side in image.shape],
            }
            dicom_files.write_slice(path, image, **(usual | tags))
        return paths

    @property
    def study(self):
        write_tables([self])
        return list_studies(self.root, COMPETITION, "test")[0]

    def read(self, *inputs):
        with StudyReader(groups(*inputs)) as reader:
            return reader.read(self.study)

    def check(self, *inputs):
        return read_checked(self.root, self.study, *(inputs or (STACK, SLOTS, OLDER)))

    def pixels(self, settings):
        return self.check(settings).volumes["0"].pixels


def write_tables(scenes):
    root = scenes[0].root
    header = "StudyInstanceUID,SeriesInstanceUID,Fluid_Sensitive,Fat_Suppression,Anatomical_Plane"
    (root / "test_series.csv").write_text("\n".join([header, *(row for one in scenes for row in one.rows)]))
    for table in ("test.csv", "sample_submission.csv"):
        (root / table).write_text("\n".join(["StudyInstanceUID", *(scene.uid for scene in scenes)]))


def numbered(index, side=48):
    """A flat slice whose brightness tells its place."""
    return np.full((side, side), 100 * index, np.uint16)


def brightness_order(block):
    return np.argsort(np.argsort(block.mean(axis=(1, 2)), kind="stable")).tolist()
