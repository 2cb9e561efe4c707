"""The names of the files that a run writes, and the usual locations of Kaggle's mounts."""

from pathlib import Path

from kneec_runtime.plan.mounts import Mount

KAGGLE_PYTHON = (3, 13)
"""The Python version of Kaggle's current image."""

SUBMISSION = "submission.csv"
RECEIPT = "receipt.json"
MEMBERS = "members.npz"
JOURNAL = "oof.journal"


def oof_file(family: str) -> str:
    return f"oof_{family}.csv"


def counts_file(table: Path) -> Path:
    """Returns the path of the file beside an OOF table that holds its predictions at every window count."""
    return table.with_suffix(".windows.npz")


def competition_folder(root: Path, slug: str) -> Path:
    return root / "competitions" / slug


def mount_folder(root: Path, mount: Mount, account: str) -> Path:
    kind = {"dataset": "datasets", "kernel": "notebooks", "model": "models"}[mount.kind]
    return root / kind / (mount.owner or account) / mount.slug
