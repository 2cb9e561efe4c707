"""A study as a bag of windows, each made of three neighbouring slices."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pydicom

PLANES = {"Sagittal": 0, "Coronal": 1, "Axial": 2}


def sort_slices(folder):
    """Each readable file with its position along the normal, in millimetres."""
    slices = []
    for path in sorted(folder.glob("*.dcm")):
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True)
            normal = np.cross(*np.array(header.ImageOrientationPatient, float).reshape(2, 3))
            slices.append((float(normal @ np.array(header.ImagePositionPatient, float)), path))
        except Exception:
            continue
    return sorted(slices)


def read_image(path, size):
    try:
        pixels = pydicom.dcmread(path).pixel_array
    except Exception:
        return np.zeros((size, size), np.float32)
    return cv2.resize(pixels.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)


def load_study(folder, rows, config):
    """uint8 windows [n, 3, size, size], each one's offset from its series' middle, and its plane."""
    windows, positions, planes = [], [], []
    for row in rows:
        slices = sort_slices(Path(folder) / row["SeriesInstanceUID"])
        slices = slices[:: max(1, -(-len(slices) // config["max_slices"]))]
        if len(slices) < 3:
            continue
        volume = np.stack([read_image(path, config["size"]) for _, path in slices])
        low, high = np.percentile(volume[:, ::4, ::4], [1, 99]).astype(np.float32)
        volume = (np.clip((volume - low) / (high - low + 1e-6), 0, 1) * 255).astype(np.uint8)
        middle = (slices[0][0] + slices[-1][0]) / 2
        for centre in range(1, len(slices) - 1, config["stride"]):
            windows.append(volume[centre - 1 : centre + 2])
            positions.append(slices[centre][0] - middle)
            planes.append(PLANES[row["Anatomical_Plane"]])
    return np.stack(windows), np.array(positions, np.float32), np.array(planes)


class KneeDataset:
    def __init__(self, root, config):
        self.root, self.config, self.rows = Path(root), config, {}
        with (self.root / "test_series.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                self.rows.setdefault(row["StudyInstanceUID"], []).append(row)
        self.uids = list(self.rows)

    def __len__(self):
        return len(self.uids)

    def __getitem__(self, index):
        uid = self.uids[index]
        return load_study(self.root / "test_series" / uid, self.rows[uid], self.config)
