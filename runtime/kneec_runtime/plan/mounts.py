"""The Kaggle sources that are attached to a kernel, and the files that it reads from them."""

from typing import Literal

from kneec_runtime.plan.base import Frozen


class Mount(Frozen):
    """A Kaggle dataset, model or kernel output that is attached to the kernel."""

    kind: Literal["dataset", "model", "kernel"]
    owner: str | None
    """The Kaggle user who owns the mount, or None if it is the user who pushes the kernel."""
    slug: str
    """The mount's name on Kaggle. For a model, it has the form `model/framework/variation/version`."""
    upload: bool = False
    """True for a private dataset that `kneec push` creates from local files."""

    def __str__(self) -> str:
        return f"{self.owner}/{self.slug}" if self.owner else self.slug


class Part(Frozen):
    """A file on a mount, usually a checkpoint. `key` is the dotted path of a state dictionary inside it."""

    source: str
    file: str
    mount: Mount
    key: str | None = None
    sha256: str | None = None
    size: int | None = None

    @property
    def mounted_file(self) -> str:
        return _uploaded_name(self.file) if self.mount.upload else self.file


def _uploaded_name(file: str) -> str:
    """Returns a name under which a file survives an upload to Kaggle unchanged.

    Kaggle skips folders, rewrites unusual characters and unpacks any file that is named like an archive.
    """
    name = "".join(c if c.isascii() and (c.isalnum() or c in "._-") else f"-{ord(c):x}-" for c in file)
    return (
        f"{name}.bin"
        if name.lower().endswith((".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z"))
        else name
    )
