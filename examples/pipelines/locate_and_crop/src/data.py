"""One stack of slices for each plane."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import yaml
from pydicom import dcmread

CONFIG = yaml.safe_load(Path("config.yaml").read_text())  # The scripts run in the repository's root.
PLANES = ("Sagittal", "Coronal", "Axial")


def instance_number(path):
    return int(dcmread(str(path), specific_tags=["InstanceNumber"], stop_before_pixels=True).InstanceNumber)


def read_stack(folder, count, size):
    paths = sorted(sorted(folder.glob("*.dcm")), key=instance_number)
    picks = [str(paths[round(index)]) for index in np.linspace(0, len(paths) - 1, count)]
    with ThreadPoolExecutor(4) as pool:
        images = pool.map(lambda path: dcmread(path).pixel_array.astype(np.float32), picks)
    stack = np.stack([cv2.resize(image, (size, size)) for image in images])
    return (stack - stack.mean()) / (stack.std() + 1e-6)


def read_stacks(folder, rows, config):
    """`stacks` is float32 [plane, slice, y, x]. `mask` says which planes the study has."""
    count, size = config["slices"], 2 * config["size"]
    stacks, mask = np.zeros((len(PLANES), count, size, size), np.float32), np.zeros(len(PLANES), bool)
    for index, plane in enumerate(PLANES):
        if found := [row for row in rows if row["Anatomical_Plane"] == plane]:
            best = max(found, key=lambda row: int(row["Fluid_Sensitive"]))
            stacks[index] = read_stack(Path(folder, best["SeriesInstanceUID"]), count, size)
            mask[index] = True
    return {"stacks": stacks, "mask": mask}
