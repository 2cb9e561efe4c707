"""Both recipes as a good notebook writes them: pydicom and numpy, one group at a time, nothing shared.

It is the peer that the benchmarks time and the oracle that the tests trust, so it follows the recipes'
definitions step by step and imports nothing from `kneec_runtime.inputs`.
"""

import csv
import re
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut

STACK_SLOTS = [("sagittal", 1), ("sagittal", 0), ("coronal", 1), ("coronal", 0), ("axial", None)]
FAT_WORDS = {"fs", "stir", "spair", "spir", "we", "tirm", "sting", "fatsup"}
ORDER_TAGS = ["ImagePositionPatient", "ImageOrientationPatient", "InstanceNumber", "PixelSpacing"]


def load(root, split, study_uid, settings):
    """The uint8 volume [slices, size, size] and which slots are present, for either recipe."""
    recipe = {"stack": load_stack, "slots": load_slots}[settings.recipe]
    blocks = recipe(series_of(Path(root), split, study_uid), settings)
    empty = [np.zeros((count, settings.size, settings.size), np.uint8) for count in settings.slot_sizes]
    filled = [zeros if block is None else block for block, zeros in zip(blocks, empty, strict=True)]
    return np.concatenate(filled), tuple(block is not None for block in blocks)


def series_of(root, split, study_uid):
    with (root / f"{split}_series.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["StudyInstanceUID"] == study_uid]
    return [
        {
            "plane": row["Anatomical_Plane"].lower(),
            "flag": float(row["Fluid_Sensitive"] or "nan"),
            "folder": root / f"{split}_series" / study_uid / row["SeriesInstanceUID"],
        }
        for row in rows
    ]


def files_of(series):
    return sorted(path for path in series["folder"].glob("[!.]*.dcm") if not path.is_dir())


def header_of(path, tags=None):
    try:
        return pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)
    except Exception:
        return pydicom.Dataset()


def numbers(header, keyword, count=1):
    try:
        values = np.atleast_1d(np.array(header.get(keyword), float))
    except (TypeError, ValueError):
        return None
    return values[:count] if len(values) >= count and np.isfinite(values[:count]).all() else None


def number(header, keyword, default=None):
    values = numbers(header, keyword)
    return default if values is None else float(values[0])


def depth_of(header):
    position = numbers(header, "ImagePositionPatient", 3)
    orientation = numbers(header, "ImageOrientationPatient", 6)
    if position is None or orientation is None:
        return number(header, "InstanceNumber")
    return float(position @ np.cross(orientation[:3], orientation[3:]))


def decoded(path, convert):
    try:
        dataset = pydicom.dcmread(path)
        return convert(dataset) if dataset.pixel_array.ndim == 2 else None
    except Exception:
        return None


def load_stack(study, settings):
    blocks, unused = [], list(study)
    for (plane, flag), count in zip(STACK_SLOTS, settings.slices, strict=True):
        candidates = [series for series in unused if series["plane"] == plane]
        candidates = [series for series in candidates if series["flag"] == flag] or candidates
        if candidates:
            unused.remove(candidates[0])
        blocks.append(stack_block(files_of(candidates[0]), count, settings) if candidates else None)
    return blocks


def stack_values(dataset):
    values = apply_modality_lut(dataset.pixel_array, dataset).astype(np.float32)
    return values.max() - values if dataset.PhotometricInterpretation == "MONOCHROME1" else values


def stack_block(files, count, settings):
    headers = {path: header_of(path, ORDER_TAGS) for path in files}
    files = sorted(files, key=lambda path: depth_of(headers[path]) or 0)
    low = int(len(files) * settings.span[0])
    high = max(int(len(files) * settings.span[1]) - 1, low)
    picks = [files[int(index)] for index in np.round(np.linspace(low, high, count)) if files]
    frames = {path: decoded(path, stack_values) for path in set(picks)}
    good = [frames[path].ravel() for path in picks if frames[path] is not None]
    if not good:
        return None
    p2, p98 = np.percentile(np.concatenate(good), [2, 98]).astype(np.float64)
    block = np.zeros((count, settings.size, settings.size), np.uint8)
    for place, path in enumerate(picks):
        if frames[path] is None:
            continue
        image = np.clip((frames[path] - p2) / (p98 - p2 + 1e-6), 0, 1)
        spacing = number(headers[path], "PixelSpacing", 0.5)
        if spacing <= 0:
            spacing = np.median(
                [number(header, "PixelSpacing", 0.5) for header in headers.values() if header]
            )
        rows, columns = image.shape
        side = min(round(settings.crop_mm / max(spacing, 1e-3)), rows, columns)
        top, left = (rows - side) // 2, (columns - side) // 2
        crop = image[top : top + side, left : left + side]
        resized = cv2.resize(crop, (settings.size, settings.size), interpolation=cv2.INTER_AREA)
        block[place] = (255 * resized).astype(np.uint8)
    return block


def load_slots(study, settings):
    study = [series for series in map(probed, study) if series]
    right = is_right([series["probe"] for series in study], "side" in settings.older_rules)
    blocks = []
    for slot in settings.slots:
        in_plane = [series for series in study if series["plane"] == slot.plane]
        fitting = [
            s
            for s in in_plane
            if slot.fluid in (None, s["fluid"]) and slot.fat_suppressed in (None, s["fat"])
        ]
        if not fitting and slot.fluid is False and "fallback" in settings.older_rules:
            fitting = [series for series in in_plane if not series["fat"]]
        block = slots_block(max(fitting, key=lambda s: len(s["files"])), settings) if fitting else None
        if right and block is not None:
            block = block[::-1] if slot.plane == "sagittal" else block[:, :, ::-1]
        blocks.append(block)
    return blocks


def probed(series):
    files = files_of(series)
    nearest = sorted(range(len(files)), key=lambda index: abs(index - len(files) // 2))
    probe = next((header for index in nearest if "Rows" in (header := header_of(files[index]))), None)
    if probe is None:
        return None
    text = f"{probe.get('SeriesDescription') or ''} {probe.get('SequenceName') or ''}".lower()
    text = text.replace("_", " ").replace("-", " ").replace(".", " ")
    words = set(re.findall(r"\w+", text))
    options = {option.upper() for option in np.atleast_1d(probe.get("ScanOptions") or "")}
    fat = bool(words & FAT_WORDS or options & {"FS", "FATSAT", "FAT_SAT", "FSAT"})
    fat = fat or any(part in text for part in ("fatsat", "fat sat", "water excit"))
    tr, te = number(probe, "RepetitionTime", np.nan), number(probe, "EchoTime", np.nan)
    rules = [
        (words & {"t2", "t2w", "pd", "pdw", "dp"} or "proton" in text or "dens" in text, True),
        (words & {"t1", "t1w"}, False),
        ("GR" in str(probe.get("ScanningSequence")), False),
        (tr < 800, False),
        (te > 60 or tr >= 800, True),
    ]
    fluid = next((verdict for applies, verdict in rules if applies), False)
    return series | {"files": files, "probe": probe, "fat": fat, "fluid": fluid}


def is_right(probes, older):
    sides = [str(probe.get("Laterality") or "").strip().upper()[:1] for probe in probes]
    if stated := [side for side in sides if side in ("L", "R")]:
        return stated[0] == "R"
    xs = []
    for probe in probes:
        position = numbers(probe, "ImagePositionPatient", 3)
        axes, spacing = numbers(probe, "ImageOrientationPatient", 6), numbers(probe, "PixelSpacing", 2)
        if position is not None and older:
            xs.append(position[0])
        elif position is not None and axes is not None and spacing is not None:
            half = axes[:3] * spacing[1] * probe.Columns / 2 + axes[3:] * spacing[0] * probe.Rows / 2
            xs.append((position + half)[0])
    return bool(xs) and np.median(xs) <= (-5 if older else -20)


def slots_order(files, older):
    headers = {path: header_of(path, ORDER_TAGS) for path in files}
    if not older:
        depths = {path: depth_of(header) for path, header in headers.items()}
        return files if None in depths.values() else sorted(files, key=depths.get)
    instance = {path: number(header, "InstanceNumber", np.inf) for path, header in headers.items()}
    places = {path: numbers(header, "ImagePositionPatient", 3) for path, header in headers.items()}
    known = np.array([place for place in places.values() if place is not None])
    enough = max(2, int(0.8 * len(files)))
    if len(known) >= enough:
        axis = np.argmax(known.max(0) - known.min(0))
        along = {path: np.median(known[:, axis]) if at is None else at[axis] for path, at in places.items()}
        return sorted(files, key=lambda path: (along[path], instance[path]))
    natural = sorted(files, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(80), path.name.lower()))
    return (
        sorted(natural, key=instance.get) if np.isfinite(list(instance.values())).sum() >= enough else natural
    )


def slots_values(dataset):
    slope, intercept = number(dataset, "RescaleSlope") or 1, number(dataset, "RescaleIntercept", 0)
    return dataset.pixel_array.astype(np.float32) * slope + intercept


def slots_block(series, settings):
    files, count, size = (
        slots_order(series["files"], "order" in settings.older_rules),
        settings.slices,
        settings.size,
    )
    low, high = int(settings.span[0] * (len(files) - 1)), int(settings.span[1] * (len(files) - 1))
    picks = np.unique(np.linspace(low, high, count).astype(int)) if high > low else [len(files) // 2]
    frames = [decoded(files[index], slots_values) for index in picks]
    frames += frames[-1:] * (count - len(frames))
    if "undecodable" in settings.older_rules:
        frames = [np.zeros((size, size), np.float32) if frame is None else frame for frame in frames]
    good = np.array([place for place, frame in enumerate(frames) if frame is not None])
    if not len(good):
        return None
    frames = [frames[good[np.argmin(abs(good - place))]] for place in range(count)]
    stack = np.stack([frame if frame.shape == frames[0].shape else 0 * frames[0] for frame in frames])
    spacing, (rows, columns) = number(series["probe"], "PixelSpacing", 0), stack.shape[1:]
    if (
        settings.crop_mm
        and spacing > 0
        and 16 < (side := round(settings.crop_mm / spacing)) < min(rows, columns)
    ):
        half = side // 2
        stack = stack[:, rows // 2 - half : rows // 2 + half, columns // 2 - half : columns // 2 + half]
    p1, p99 = np.percentile(stack, [1, 99])
    stack = np.clip((stack - p1) / max(p99 - p1, 1e-6), 0, 1)
    # The same sampling as torch's bilinear interpolation; a test holds the two together.
    resized = [cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR) for image in stack]
    return np.round(255 * np.stack(resized)).astype(np.uint8)
