"""Reads the receipt that a run left, whether it ran on this machine or on Kaggle."""

from pathlib import Path

from pydantic import ValidationError

from kneec.base.errors import InputError
from kneec.base.files import DISK, read_limited
from kneec_runtime.plan.layout import RECEIPT
from kneec_runtime.plan.receipt import Receipt


def read_receipt(path: Path) -> Receipt:
    """Reads a receipt from its file or from the run's folder. Raises InputError if it cannot be read."""
    path = path / RECEIPT if path.is_dir() else path
    try:
        return Receipt.model_validate_json(read_limited(DISK, path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as failure:
        first = failure.errors()[0]
        if first["loc"] == ("format",):
            raise InputError(
                f"{path} has format {first['input']!r}, which this version of kneec cannot read",
                help="upgrade kneec",
            ) from None
        raise InputError(f"{path} is not a receipt: {first['msg']}") from None


def find_receipt(folder: Path) -> Receipt | None:
    """Returns the receipt in a run's folder, or None if it is missing or unreadable."""
    try:
        return read_receipt(folder)
    except InputError:
        return None
