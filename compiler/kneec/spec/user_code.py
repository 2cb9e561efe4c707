"""Attaches a catalog's plug-in code and wheels to a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from kneec.base.cache import cache_folder
from kneec.base.errors import Problem
from kneec.base.writing import write_file
from kneec.base.yaml_document import Document
from kneec.spec.catalog_schema import CatalogFile
from kneec.spec.inheritance import DeclaredFamily
from kneec.spec.input_schema import PluginInputEntry
from kneec.spec.lock_schema import Lock
from kneec.spec.plugin_files import PluginReader
from kneec_runtime.plan import Mount, Part, Plan, digest
from kneec_runtime.plan.code import code_archive

if TYPE_CHECKING:
    from kneec.spec.wheels import Wheel

INLINE_CODE_BYTES = 150_000
"""More code than this is uploaded as a dataset. Changing this limit would change the hashes of plans."""
WHEEL_SOURCE, CODE_SOURCE = "<wheels>", "<code>"


class UserCode:
    """The plug-ins and wheels of one catalog."""

    def __init__(
        self, document: Document, file: CatalogFile, declared: Mapping[str, DeclaredFamily], lock: Lock
    ) -> None:
        self._owner = file.owner
        self._archives: dict[str | None, str] = {}
        self.wheels: list[Wheel] = []
        self._wheel_problems: list[Problem] = []
        modules: set[str] = set()
        if file.wheels:
            from kneec.spec.wheels import check_wheels, find_wheels  # most commands need not wait for it

            self.wheels = find_wheels(document, file.wheels, lock.wheels)
            modules, self._wheel_problems = check_wheels(self.wheels)
        self.plugins = PluginReader(document, modules.union(file.unchecked_imports))
        for name, entry in file.inputs.items():
            if isinstance(entry, PluginInputEntry):
                self.plugins.include(("inputs", name, "include"), entry.recipe, entry.include)
        for family in declared.values():
            if family.entry.model:
                self.plugins.include(family.keys("include"), family.entry.model, family.entry.include)

    def attach(self, plan: Plan) -> Plan:
        """Returns the plan with the catalog's wheels attached.

        If the plan's code is too large to embed, a dataset of that code is attached too.
        """
        return plan.model_copy(update={"wheels": self.wheel_parts(), "code_archive": self._archive(plan)})

    def wheel_parts(self) -> tuple[Part, ...]:
        """Returns a Part for each wheel. All wheels are uploaded in one dataset."""
        pins = {
            w.path.name: (w.locked.sha256, w.locked.size) if w.locked else (None, None) for w in self.wheels
        }
        mount = self._dataset(str(pins))
        return tuple(
            Part(source=WHEEL_SOURCE, file=name, mount=mount, sha256=sha256, size=size)
            for name, (sha256, size) in pins.items()
        )

    def problems(self, plan: Plan) -> list[Problem]:
        """Lists the wheels that would not install on Kaggle, and the plug-in imports that would fail."""
        imports = (problem for plugin in plan.plugins for problem in self.plugins.import_problems(plugin))
        return [*self._wheel_problems, *imports]

    def code_files(self, plan: Plan) -> dict[Path, int]:
        """Returns the size of each of the user's files that the plan's plug-ins need."""
        sizes = (item for plugin in plan.plugins for item in self.plugins.file_sizes(plugin).items())
        return dict(sorted(sizes))

    def local_file(self, part: Part) -> Path:
        """Returns the local path of a wheel, or of a code archive, which is first written to the cache."""
        if part.source == WHEEL_SOURCE:
            return next(wheel.path for wheel in self.wheels if wheel.path.name == part.file)
        path = cache_folder("code") / f"{part.sha256}.json"
        if not path.is_file():
            write_file(path, self._archives[part.sha256])
        return path

    def _archive(self, plan: Plan) -> Part | None:
        text = code_archive(plan.plugins)
        if len(text) <= INLINE_CODE_BYTES:
            return None
        self._archives[sha256 := digest(text)] = text
        mount = self._dataset(sha256)
        return Part(source=CODE_SOURCE, file="code.json", mount=mount, sha256=sha256, size=len(text))

    def _dataset(self, contents: str) -> Mount:
        return Mount(kind="dataset", owner=self._owner, slug=f"kneec-{digest(contents)[:20]}", upload=True)
