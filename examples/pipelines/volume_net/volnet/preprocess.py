from argparse import Namespace
from pathlib import Path

import cv2
import numpy as np
import pydicom
import yaml
from voxelkit.resample import resample_axis

AXES = {"Sagittal": 0, "Coronal": 1}


def read_settings():
    return Namespace(**yaml.safe_load((Path(__file__).parent.parent / "config.yaml").read_text()))


def load_series(folder, axis, settings):
    files = [pydicom.dcmread(path) for path in sorted(folder.iterdir())]
    files.sort(key=lambda file: float(file.ImagePositionPatient[axis]))
    shape = (settings.size, settings.size)
    volume = np.stack([cv2.resize(np.float32(file.pixel_array), shape) for file in files])
    return resample_axis(volume / max(volume.max(), 1), settings.depth)


def load_volumes(folder, rows, settings):
    """float16 [plane, depth, size, size], from each plane's first series. A missing plane is zeros."""
    volumes = np.zeros((len(AXES), settings.depth, settings.size, settings.size), np.float16)
    first = {row["Anatomical_Plane"]: row["SeriesInstanceUID"] for row in reversed(rows)}
    for plane in AXES.keys() & first.keys():
        volumes[AXES[plane]] = load_series(Path(folder) / first[plane], AXES[plane], settings)
    return volumes
