"""Follows a plug-in's imports through the user's folder as Python would, without running any of it."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path

from kneec.base.files import FileSystem, read_limited
from kneec.base.portable import relative_path
from kneec.spec.search_path import PathExpressions
from kneec_runtime.plan.code_fingerprint import is_main_block, parsed

_CATCH_ALL = ("ImportError", "ModuleNotFoundError", "Exception", "BaseException")


@dataclass(frozen=True)
class FailedImport:
    """An import that would fail on Kaggle."""

    file: Path
    node: ast.stmt
    module: str
    cause: str | None = None
    """Why the module's file cannot be used, if such a file was found."""


class ImportScan:
    """Collects the user's files that a script imports.

    `is_supplied` says whether Kaggle or a wheel has a module.
    """

    def __init__(self, files: FileSystem, script: Path, is_supplied: Callable[[str], bool]) -> None:
        self.sources: dict[Path, str] = {}
        self.search_path = [script.parent]
        self.failed: list[FailedImport] = []
        self._files, self._script, self._is_supplied = files, script, is_supplied
        self._entries = cache(files.entries)  # Each import looks into the same few folders.
        self._top_level: dict[str, tuple[Path | None, list[Path]]] = {}
        self._scanned: set[tuple[Path, bool]] = {(script, True), (script, False)}
        self._misses = 0
        self._rivals: list[FailedImport] = []
        self._is_order_known = True

    def scan(self, file: Path, statements: Iterable[ast.stmt], *, optional: bool = False) -> None:
        """Follows the imports in these statements. With `optional`, an import that fails is not an error."""
        self._block(file, statements, PathExpressions(file, self._script.parent), optional)

    def ambiguous(self) -> list[FailedImport]:
        """Returns the imports that may mean either of two files, depending on what has run before them."""
        return [] if self._is_order_known else self._rivals

    def add_module(self, file: Path, *, optional: bool = False) -> None:
        """Adds a file and follows its imports.

        Raises OSError, SyntaxError or ValueError if it is not valid Python.
        """
        if not self._scanned & {(file, optional), (file, False)}:
            source = decode_source(read_limited(self._files, file))
            statements = parsed(source).body
            self._scanned.add((file, optional))
            self.sources[file] = source
            self.scan(file, statements, optional=optional)

    def _block(self, file: Path, block: Iterable[ast.stmt], paths: PathExpressions, optional: bool) -> None:
        for node in block:
            for folder, in_front in paths.additions(node):
                self._add_to_search_path(folder, in_front)
            self._is_order_known &= not _unloads_a_module(node)
            match node:
                case ast.Import(names):
                    for alias in names:
                        self._import(file, node, alias.name, 0, [], optional)
                case ast.ImportFrom(module, names, level):
                    self._import(file, node, module or "", level, [alias.name for alias in names], optional)
                case ast.If(test, _, otherwise) if is_main_block(node) or _is_for_type_checkers(test):
                    self._block(file, otherwise, paths, optional)
                case ast.Try(body, handlers, otherwise, last) if any(map(_catches_failed_import, handlers)):
                    misses = self._misses
                    self._block(file, [*body, *otherwise], paths, optional=True)
                    is_fallback_unused = self._misses == misses
                    for handler in handlers:
                        self._block(file, handler.body, paths, optional or is_fallback_unused)
                    self._block(file, last, paths, optional)
                case ast.For(target, ast.List(items) | ast.Tuple(items), body) if 0 < len(items) <= 16:
                    for item in items:
                        paths.assign(target, item)
                        self._block(file, body, paths, optional)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    paths.assign(target, value)
                    self._import_named_in_text(file, node, target, value)
                case ast.Expr(value) | ast.Return(ast.expr() as value):
                    self._import_named_in_text(file, node, None, value)
                case ast.FunctionDef(body=body):
                    known = len(self.search_path)
                    self._block(file, body, paths, optional)
                    self._is_order_known &= len(self.search_path) == known  # The function may never run.
                case _:
                    self._block(file, _inner_statements(node), paths, optional)

    def _add_to_search_path(self, folder: Path, in_front: bool) -> None:
        if folder not in self.search_path:
            self.search_path.insert(0 if in_front else len(self.search_path), folder)

    def _import_named_in_text(
        self, file: Path, node: ast.stmt, target: ast.expr | None, value: ast.expr
    ) -> None:
        """Follows imports that are named by strings.

        These are a package's `__all__`, and `import_module` with a fixed name.
        """
        if getattr(target, "id", None) == "__all__" and file.name == "__init__.py":
            texts = [item.value for item in getattr(value, "elts", []) if isinstance(item, ast.Constant)]
            self._import(file, node, "", 1, [text for text in texts if isinstance(text, str)], optional=False)
        while isinstance(value, ast.Attribute):
            value = value.value
        match value:
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name))]
            ):
                self._import(file, node, name, 0, [], optional=True)

    def _import(
        self, file: Path, node: ast.stmt, module: str, level: int, names: Sequence[str], optional: bool
    ) -> None:
        def fail(name: str, cause: str | None = None) -> None:
            self._misses += 1
            self.failed += [] if optional else [FailedImport(file, node, name, cause)]

        if not level and (first := self._top_level.get(top := module.partition(".")[0], (None,))[0]):
            now, _ = self._find(top, self.search_path)
            if now and now != first:
                both = " or ".join(relative_path(path, self._script.parent) for path in (first, now))
                cause = f"it may be {both}; give the code that needs each a plug-in file of its own"
                self._rivals.append(FailedImport(file, node, top, cause))
        found = self._own_files(file, module, level, names)
        if found is None:
            wanted = [f"{module}.{name}" for name in names if self._is_supplied(module)] or [module]
            for name in wanted:
                if level or module.partition(".")[0] in self._top_level:
                    fail("." * level + module, "there is no such file")
                elif not self._is_supplied(name):
                    fail(name)
        for path in found or ():
            try:
                self.add_module(path, optional=optional)
            except (OSError, SyntaxError, ValueError, RecursionError) as error:
                fail("." * level + module, f"{path.name} cannot be read as Python: {error}")

    def _own_files(self, file: Path, module: str, level: int, names: Sequence[str]) -> list[Path] | None:
        """Returns the user's files that this import runs, or None if the module is not the user's."""
        steps = module.split(".") if module else []
        found: list[Path | None]
        if not level:
            package, folders = self._top_level.get(steps[0]) or self._find_top_level(steps[0])
            found, top, steps = [package], (package, folders), steps[1:]
        elif level <= len(file.parents) and any(
            map(file.parents[level - 1].is_relative_to, self.search_path)
        ):
            folders = [file.parents[level - 1]]
            is_package = folders[0] not in self.search_path and "__init__.py" in self._entries(folders[0])
            found = [folders[0] / "__init__.py" if is_package else None]
        else:
            return None
        for step in steps:
            package, folders = self._find(step, folders)
            found.append(package)
        found = [*found, *(self._find(name, folders)[0] for name in names)]
        innermost = found[len(found) - len(names) - 1 :]
        if not level and (top[0] or any(innermost)):
            self._top_level[module.partition(".")[0]] = top
        is_known_namespace = folders and not names and module.partition(".")[0] in self._top_level
        return [path for path in found if path] if any(innermost) or is_known_namespace else None

    def _find_top_level(self, name: str) -> tuple[Path | None, list[Path]]:
        package, folders = self._find(name, self.search_path)
        # A folder without `__init__.py` gives way to an installed library of the same name.
        if name == "kneec_runtime" or (not package and self._is_supplied(name)):
            return None, []
        # A file inside a package, such as src/net.py, imports its neighbours through that package.
        if not (package or folders) and (own := [p for p in self._script.parents if p.name == name]):
            self._add_to_search_path(own[0].parent, in_front=False)
            return self._find(name, [own[0].parent])
        return package, folders

    def _find(self, name: str, folders: Sequence[Path]) -> tuple[Path | None, list[Path]]:
        """Returns a module's file (None for a namespace package) and the folders that hold its submodules."""
        portions = []
        for folder in folders:
            entries = self._entries(folder)
            if entries.get(name) and "__init__.py" in self._entries(folder / name):
                return folder / name / "__init__.py", [folder / name]
            if f"{name}.py" in entries:
                return folder / f"{name}.py", []
            portions += [folder / name] if entries.get(name) else []
        return None, portions


def _unloads_a_module(node: ast.stmt) -> bool:
    match node:
        case ast.Delete([ast.Subscript(ast.Attribute(ast.Name("sys"), "modules")), *_]) | ast.Expr(
            ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "modules"), "pop"))
        ):
            return True
    return False


def _is_for_type_checkers(test: ast.expr) -> bool:
    return "TYPE_CHECKING" in (getattr(test, "id", None), getattr(test, "attr", None))


def _catches_failed_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.walk(handler.type) if handler.type else None
    return caught is None or any(getattr(node, "id", None) in _CATCH_ALL for node in caught)


def _inner_statements(node: ast.AST) -> Iterable[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body
