"""Reads a plug-in with the modules that it imports and the files that it includes. Nothing here runs it."""

import json
import os
import symtable
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from importlib.util import decode_source
from itertools import islice
from pathlib import Path
from typing import Any

from kneec.base.errors import Place, Problem, suggest
from kneec.base.files import read_limited
from kneec.base.globbing import matching_files
from kneec.base.portable import relative_path
from kneec.base.yaml_document import Document, KeyPath
from kneec.spec.kaggle_image import kaggle_image
from kneec.spec.plugin_imports import FailedImport, ImportScan
from kneec_runtime.plan import CodeFile, Plugin
from kneec_runtime.plan.code_fingerprint import needed_statements, parsed

MAX_INCLUDED_FILES = 2_000
MAX_INCLUDED_BYTES = 32 * 2**20
_UNREADABLE = (SyntaxError, ValueError, RecursionError)


class PluginReader:
    """Reads the plug-ins of one catalog. `extra_modules` may be imported although the image lacks them."""

    def __init__(self, document: Document, extra_modules: Collection[str]) -> None:
        self._document, self._extra_modules = document, extra_modules
        self._folder = document.path.parent.resolve()
        self._included: dict[Path, dict[Path, bytes]] = defaultdict(dict)
        self._plugins: dict[tuple[Path, str], Plugin] = {}
        self._whole_scans: dict[Path, ImportScan] = {}
        self._problems: dict[str, list[Problem]] = {}
        self._sizes: dict[str, dict[Path, int]] = {}

    def include(self, keys: KeyPath, reference: str, patterns: Iterable[str]) -> None:
        """Adds the files that match `patterns` to every plug-in in the same file. Call it before `read`."""
        included = self._included[self._script(reference)]
        for index, pattern in enumerate(patterns):
            if problem := self._include(pattern, included):
                help = "paths start at the catalog's folder; weights go in `checkpoints` or `extra_files`"
                self._document.report((*keys, index), problem, help)

    def _include(self, pattern: str, included: dict[Path, bytes]) -> str | None:
        files = self._document.files
        paths = list(islice(matching_files(files, self._folder, pattern), MAX_INCLUDED_FILES + 1))
        for path in paths:
            try:
                included[path] = included.get(path) or read_limited(files, path)
            except OSError as error:
                return f"cannot include {self._label(path)}: {error.strerror}"
            if len(included) > MAX_INCLUDED_FILES or sum(map(len, included.values())) > MAX_INCLUDED_BYTES:
                limit = f"{MAX_INCLUDED_FILES:,} files and {MAX_INCLUDED_BYTES // 2**20} MiB"
                return f"a plug-in may include at most {limit}"
        return None if paths else f"no file matches {pattern}"

    def read(self, keys: KeyPath, reference: str, options: Mapping[str, Any]) -> Plugin | None:
        """Reads the plug-in that `FILE.py:FUNCTION` names.

        Returns None after reporting why it cannot be read.
        """
        document, (file, function) = self._document, _split(reference)
        path, key = document.path.parent / file, (self._script(reference), function)
        if key not in self._plugins:
            try:
                source = decode_source(read_limited(document.files, path))
                names = _defined_names(source, path.name)
                parsed(source)
            except OSError as error:
                help = "give the file's path relative to the catalog's folder"
                document.report(keys, f"cannot read {document.files.label(path)}: {error.strerror}", help)
                return None
            except _UNREADABLE as error:
                document.report(keys, f"{document.files.label(path)} is not valid Python on Kaggle: {error}")
                return None
            if function not in names:
                document.report(keys, f"{file} does not define {function!r}", suggest(function, names))
                return None
            self._plugins[key] = self._bundle(*key, source)
        return self._plugins[key].model_copy(update={"options_json": json.dumps(options, sort_keys=True)})

    def import_problems(self, plugin: Plugin) -> list[Problem]:
        """Returns a problem for each import in the plug-in's files that would fail on Kaggle."""
        return self._problems[plugin.sha256]

    def file_sizes(self, plugin: Plugin) -> dict[Path, int]:
        """Returns the size of each of the plug-in's files, by its path on this machine."""
        return self._sizes[plugin.sha256]

    def _bundle(self, script: Path, function: str, source: str) -> Plugin:
        if script not in self._whole_scans:
            self._whole_scans[script] = ImportScan(self._document.files, script, self._is_supplied)
            self._whole_scans[script].scan(script, parsed(source).body)
        whole, needed = self._whole_scans[script], ImportScan(self._document.files, script, self._is_supplied)
        needed.scan(script, needed_statements(source, function))
        included, problems = self._included[script], []
        for path in (path for path in included if path.suffix == ".py"):
            try:
                whole.add_module(path)
                needed.add_module(path)
            except _UNREADABLE as error:
                problems.append(Problem(f"{self._label(path)} is not valid Python: {error}"))
        contents = {path: data for path, data in included.items() if path.suffix != ".py"}
        unneeded = whole.sources.keys() - needed.sources.keys()
        contents |= {path: text.encode() for path, text in whole.sources.items()}
        search_path = [
            folder
            for folder in whole.search_path
            if folder == script.parent or any(path.is_relative_to(folder) for path in whole.sources)
        ]
        root = Path(os.path.commonpath([*search_path, *(path.parent for path in contents)]))
        files = (
            CodeFile.of(path.relative_to(root).as_posix(), data, needed=path not in unneeded)
            for path, data in contents.items()
        )
        plugin = Plugin(
            file=script.name,
            function=function,
            source=source,
            files=tuple(sorted(files, key=lambda file: file.path)),
            folder=script.parent.relative_to(root).as_posix(),
            import_path=tuple(folder.relative_to(root).as_posix() for folder in search_path),
        )
        texts = whole.sources | {script: source}
        failures = dict.fromkeys([*whole.failed, *whole.ambiguous()])
        problems += [self._import_problem(failed, texts[failed.file]) for failed in failures]
        self._problems[plugin.sha256] = problems
        self._sizes[plugin.sha256] = {
            path: len(data) for path, data in (contents | {script: source.encode()}).items()
        }
        return plugin

    def _import_problem(self, failed: FailedImport, source: str) -> Problem:
        node, module = failed.node, failed.module
        line = source.split("\n")[node.lineno - 1]
        place = Place(self._label(failed.file), node.lineno, node.col_offset + 1, len(line), line)
        if failed.cause:
            return Problem(f"cannot import {module!r}: {failed.cause}", place)
        return Problem(
            f"{module!r} is not among your files, the catalog's wheels or the modules of Kaggle's image",
            place,
            "list its wheel under `wheels` or, if the kernel never runs this line, add "
            f"`unchecked_imports: [{module.partition('.')[0]}]` to the catalog; see docs/plugins.md",
        )

    def _is_supplied(self, module: str) -> bool:
        return module.partition(".")[0] in self._extra_modules or kaggle_image().has(module)

    def _script(self, reference: str) -> Path:
        return Path(os.path.normpath(self._folder / _split(reference)[0]))

    def _label(self, path: Path) -> str:
        return relative_path(path, self._folder)


def _split(reference: str) -> tuple[str, str]:
    file, _, function = reference.replace("\\", "/").rpartition(":")
    return file, function


@cache
def _defined_names(source: str, file_name: str) -> frozenset[str]:
    symbols = symtable.symtable(source, file_name, "exec").get_symbols()
    return frozenset(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())
