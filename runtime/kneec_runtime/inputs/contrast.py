"""Classifies an MRI series as fluid-sensitive or fat-suppressed from its DICOM header."""

import re

from kneec_runtime.inputs.header import Header

_FAT_SUPPRESSED = re.compile(r"\b(fs|stir|spair|spir|we|tirm|sting|fatsup)\b|fat ?sat|water excit")
_FAT_OPTIONS = {"FS", "FATSAT", "FAT_SAT", "FSAT"}
_FLUID = re.compile(r"\b(t2w?|pdw?|dp)\b|proton|dens")
_T1 = re.compile(r"\bt1w?\b")


def is_fat_suppressed(header: Header) -> bool:
    options = {option.strip() for option in header.text("ScanOptions").upper().split("\\")}
    return bool(_FAT_SUPPRESSED.search(_description(header)) or options & _FAT_OPTIONS)


def is_fluid(header: Header) -> bool:
    description = _description(header)
    if _FLUID.search(description):
        return True
    if _T1.search(description) or "GR" in header.text("ScanningSequence").upper():
        return False
    if (repetition_ms := header.number("RepetitionTime")) is not None:
        return repetition_ms >= 800
    return (header.number("EchoTime") or 0) > 60


def _description(header: Header) -> str:
    return re.sub(r"[_.-]", " ", f"{header.text('SeriesDescription')} {header.text('SequenceName')}".lower())
