"""Finds and hashes the files of families and learned steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kneec.base.errors import CheckError
from kneec.base.file_hashes import cached_sha256
from kneec.base.files import DISK
from kneec.spec.catalog import Catalog, read_catalog
from kneec.spec.inputs import input_with_hashes
from kneec.spec.lock_schema import (
    Lock,
    LockedFamily,
    Pin,
    geometry_of,
    model_digest,
    model_fingerprint,
    part_name,
)
from kneec.spec.model_schema import ManifestEntry
from kneec.workflows.lock.manifest import read_manifest
from kneec.workflows.run.weights import locate_or_download
from kneec_runtime.plan import Family, Part


@dataclass
class AbsentFiles(Exception):
    """Raised when some of a family's files are neither on this machine nor on Kaggle."""

    parts: list[Part]
    whole: bool
    """Whether all of the family's checkpoints are missing."""


class Pinner:
    """Finds and hashes the files of a catalog's families, without relying on the existing lock."""

    def __init__(self, catalog: Catalog) -> None:
        self._locked = catalog.lock.families
        self.catalog = read_catalog(catalog.path, DISK, lock=Lock())
        self._pin_of = cache(lambda path: Pin(sha256=cached_sha256(path), size=path.stat().st_size))
        self._obtain = cache(lambda part: locate_or_download(catalog, part))

    def steps_before(self, name: str) -> list[Family]:
        """Returns the learned steps that make the input of a family or of another step."""
        chain = self.catalog.groups[self.catalog.model(name).group].chain
        return [group.step for group in chain if group.step]

    def paths(self, family: Family) -> Mapping[Part, Path]:
        """Returns the local path of each of the family's files. Raises AbsentFiles if any is missing."""
        paths = {part: self._path(part) for member in family.members for part in family.parts(member)}
        found = {part: path for part, path in paths.items() if path}
        if absent := [part for part in paths if part not in found]:
            raise AbsentFiles(absent, whole=not any(member.checkpoint in found for member in family.members))
        return found

    def pinned(self, name: str) -> tuple[Family, LockedFamily]:
        """Returns the family, and a lock entry with everything that is known before its files are loaded."""
        family, entry = self._listed(name)
        pins = {part: self._pin_of(path) for part, path in self.paths(family).items()}
        settings = input_with_hashes(self.catalog.groups[family.group], self._step_sha256)
        frozen = family.encoder_weights
        return family, entry.model_copy(
            update={
                "checkpoints": {m.checkpoint.file: pins[m.checkpoint] for m in family.members},
                "encoder_weights": {frozen.file: pins[frozen]} if frozen else {},
                "extra_files": {part.file: pins[part] for m in family.members for _, part in m.extra_files},
                "geometry": geometry_of(settings, family.resolution),
                "model": model_digest(family),
                "model_fingerprint": model_fingerprint(family),
                "stages": {part_name(member.checkpoint): "" for member in family.members},
            }
        )

    def _step_sha256(self, step: Family, part: Part) -> str:
        """Returns the hash of a learned step's file, or its locked hash if there is no local copy."""
        entry, path = self._locked.get(step.name, LockedFamily()), self._path(part)
        if pin := self._pin_of(path) if path else (entry.checkpoints | entry.extra_files).get(part.file):
            return pin.sha256
        raise AbsentFiles([part], whole=False)

    def _path(self, part: Part) -> Path | None:
        """Returns the part's local path. Parts that differ only in their `key` share one download."""
        return self._obtain(part.model_copy(update={"key": None}))

    def _listed(self, name: str) -> tuple[Family, LockedFamily]:
        """Returns the family with the members that its manifest lists, if it has a manifest.

        The entry that lists them is returned too.
        """
        family, typed = self.catalog.model(name), self.catalog.entry(name).checkpoints
        if not isinstance(typed, ManifestEntry):
            return family, LockedFamily()
        manifest = family.members[0].checkpoint.model_copy(update={"file": typed.manifest})
        if (path := self._path(manifest)) is None:
            raise AbsentFiles([manifest], whole=True)
        listed = read_manifest(path, typed.count, family, self.catalog.groups[family.group].input)
        entry = LockedFamily(manifests={typed.manifest: listed})
        relisted = read_catalog(self.catalog.path, DISK, lock=Lock(families={name: entry}))
        if relisted.document.problems:
            raise CheckError(*relisted.document.problems)
        return relisted.families[name], entry
