"""Generates DICOM headers for synthetic studies, with the length and the missing tags of real ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydicom import DataElement
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

from kneec_runtime.local.phantom_protocol import PhantomSeries, Vector, draw_uid

Tags = dict[str, str | int]

_CONSTANT: Tags = {
    "SpecificCharacterSet": "ISO_IR 100",
    "ImageType": "ORIGINAL\\PRIMARY\\M\\NORM\\DIS2D",
    "SOPClassUID": MRImageStorage,
    **dict.fromkeys(["StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"], "20000101"),
    **dict.fromkeys(["StudyTime", "SeriesTime", "AcquisitionTime", "ContentTime"], "120000.000000"),
    **dict.fromkeys(["AccessionNumber", "ReferringPhysicianName", "PatientBirthDate", "PatientSex"], ""),
    **dict.fromkeys(["Manufacturer", "ManufacturerModelName", "SoftwareVersions"], "kneec synthetic phantom"),
    **dict.fromkeys(["PatientName", "PatientID", "StudyID"], "PHANTOM"),
    **dict.fromkeys(["NumberOfAverages", "EchoNumbers", "AcquisitionNumber"], "1"),
    **dict.fromkeys(["PercentSampling", "PercentPhaseFieldOfView"], "100"),
    "Modality": "MR",
    "StudyDescription": "MRI KNEE WITHOUT CONTRAST",
    "ImageComments": "Synthetic: drawn from ellipsoids and random numbers, and not the image of any person.",
    "PatientIdentityRemoved": "YES",
    "BodyPartExamined": "KNEE",
    "ScanningSequence": "SE",
    "SequenceVariant": "SK\\SP\\OSP",
    "MRAcquisitionType": "2D",
    "AngioFlag": "N",
    "ImagingFrequency": "123.251815",
    "ImagedNucleus": "1H",
    "MagneticFieldStrength": "3",
    "EchoTrainLength": "7",
    "PixelBandwidth": "250",
    "ReceiveCoilName": "Knee 15 channel",
    "InPlanePhaseEncodingDirection": "ROW",
    "FlipAngle": "150",
    "SAR": "0.73512948",
    "PatientPosition": "FFS",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 16,
    "WindowCenter": "800",
    "WindowWidth": "1600",
}


@dataclass(frozen=True)
class PhantomStudy:
    """The random properties that all series of one synthetic study share."""

    uid: str
    right: bool
    centre: Vector
    states_side: bool
    states_times: bool


def draw_study(rng: np.random.Generator) -> PhantomStudy:
    right = rng.random() < 0.5
    centre = np.array([rng.uniform(40, 110) * (-1 if right else 1), *rng.normal(0, 25, 2)])
    return PhantomStudy(draw_uid(rng), right, centre, rng.random() < 0.5, rng.random() > 0.05)


def headers(
    rng: np.random.Generator, study: PhantomStudy, scan: PhantomSeries
) -> Iterator[tuple[str, bytes]]:
    """Yields each slice's UID and the bytes of its file up to the pixel data, in geometric order."""
    shared = dict(_encode(*tag) for tag in (_CONSTANT | _series_tags(rng, study, scan)).items())
    numbers = range(1, scan.slices + 1)[:: rng.choice([1, -1])]
    pixel_data = b"\xe0\x7f\x10\x00OW\0\0" + (2 * scan.rows * scan.columns).to_bytes(4, "little")
    for number, position in zip(numbers, scan.corners() + study.centre, strict=True):
        uid = draw_uid(rng)
        own: Tags = {
            "SOPInstanceUID": uid,
            "InstanceNumber": number,
            "ImagePositionPatient": _text(*position),
        }
        elements = shared | dict(_encode(*tag) for tag in own.items())
        yield uid, _file_meta(uid) + b"".join(elements[tag] for tag in sorted(elements)) + pixel_data


def _series_tags(rng: np.random.Generator, study: PhantomStudy, scan: PhantomSeries) -> Tags:
    bits = 16 if rng.random() < 0.2 else 12
    name = f"{'t1' if scan.t1 else 'pd'}_tse{'_fs' * scan.fat_suppressed}_{scan.plane[:3]}"
    tags: Tags = {
        "StudyInstanceUID": study.uid,
        "SeriesInstanceUID": scan.uid,
        "FrameOfReferenceUID": f"{study.uid}.1",
        "SeriesNumber": int(rng.integers(1, 20)),
        "SequenceName": "*tse2d1_7",
        "ScanOptions": "FS" if scan.fat_suppressed else "",
        "SliceThickness": _text(scan.gap * 0.9),
        "SpacingBetweenSlices": _text(scan.gap),
        "ImageOrientationPatient": _text(*scan.across, *scan.down),
        "Rows": scan.rows,
        "Columns": scan.columns,
        "PixelSpacing": _text(scan.spacing, scan.spacing),
        # Twelve signed bits would not hold the brightest values.
        "BitsStored": max(bits, 12 + scan.signed),
        "HighBit": max(bits, 12 + scan.signed) - 1,
        "PixelRepresentation": int(scan.signed),
    }
    if (draw := rng.random()) > 0.09:
        tags["SeriesDescription"] = name if draw > 0.18 else "DummySeriesDesc!"
    if study.states_side or rng.random() < 0.5:
        tags["Laterality"] = "LR"[study.right] if study.states_side else ""
    if study.states_times:
        tags |= {"RepetitionTime": "550" if scan.t1 else "3200", "EchoTime": "11" if scan.t1 else "36"}
    if scan.slope:
        tags |= {"RescaleSlope": _text(scan.slope), "RescaleIntercept": "0"}
    if rng.random() < 0.1:
        tags["NumberOfFrames"] = 1
    return tags


def _file_meta(uid: str) -> bytes:
    tags: Tags = {
        "MediaStorageSOPClassUID": MRImageStorage,
        "MediaStorageSOPInstanceUID": uid,
        "TransferSyntaxUID": ExplicitVRLittleEndian,
        "ImplementationClassUID": "2.25.1",
    }
    body = _encode("FileMetaInformationVersion", b"\0\1")[1] + b"".join(_encode(*t)[1] for t in tags.items())
    return bytes(128) + b"DICM" + _encode("FileMetaInformationGroupLength", len(body))[1] + body


def _text(*numbers: float) -> str:
    return "\\".join(f"{number:.6f}" for number in numbers)


@lru_cache(maxsize=1024)
def _encode(keyword: str, value: str | int | bytes) -> tuple[int, bytes]:
    """Encodes one DICOM element. Caching elements is ten times faster than writing whole data sets."""
    out = DicomBytesIO()
    out.is_little_endian, out.is_implicit_VR = True, False
    write_data_element(out, DataElement(keyword, dictionary_VR(keyword), value))
    return int(Tag(keyword)), out.getvalue()
