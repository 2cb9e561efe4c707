"""Reads a plug-in's file and checks it as text. Nothing here runs it."""

import ast
import json
import symtable
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import decode_source
from pathlib import PurePosixPath
from typing import Any

from kneec.base.errors import Place, Problem, suggest
from kneec.base.files import DATA, read_limited
from kneec.base.yaml_document import Document, Keys
from kneec_runtime.plan import Plugin


def read_plugin(document: Document, keys: Keys, reference: str, options: Mapping[str, Any]) -> Plugin | None:
    """The plug-in that `FILE.py:FUNCTION` names, or None once the reason is reported."""
    file, _, function = reference.replace("\\", "/").rpartition(":")
    path = document.path.parent / file
    try:
        source = decode_source(read_limited(document.files, path))
        names = _defined_names(source)
    except OSError as error:
        document.report(keys, f"cannot read {document.files.label(path)}: {error.strerror}")
    except (SyntaxError, ValueError, RecursionError) as error:
        document.report(keys, f"{document.files.label(path)} is not valid Python: {error}")
    else:
        if function in names:
            name, options_json = PurePosixPath(file).name, json.dumps(options, sort_keys=True)
            return Plugin(file=name, function=function, source=source, options_json=options_json)
        document.report(keys, f"{file} does not define {function!r}", suggest(function, names))
    return None


@cache
def _defined_names(source: str) -> frozenset[str]:
    symbols = symtable.symtable(source, "the file", "exec").get_symbols()
    return frozenset(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())


def import_problems(plugin: Plugin) -> Iterator[Problem]:
    """The imports that would fail on Kaggle."""
    lines = plugin.source.split("\n")
    for node, module in _imports(ast.parse(plugin.source)):
        if not _on_kaggle(module):
            line = lines[node.lineno - 1]
            place = Place(plugin.file, node.lineno, node.col_offset + 1, len(line), line)
            help = "a plug-in is one file, and imports only what docs/plugins.md lists; copy in what it needs"
            yield Problem(
                f"{module!r} is not among the modules that Kaggle's image is known to have", place, help
            )


def _on_kaggle(module: str) -> bool:
    image = _image()
    if any(module == absent or module.startswith(f"{absent}.") for absent in image["absent"]):
        return False
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top in image["present"]


@cache
def _image() -> dict[str, list[str]]:
    return dict(json.loads((DATA / "kaggle_modules.json").read_bytes()))


def _imports(node: ast.AST) -> Iterator[tuple[ast.stmt, str]]:
    if isinstance(node, ast.Import):
        yield from ((node, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield from ((node, f"{module}.{a.name}" if _on_kaggle(module) else module) for a in node.names)
    skipped = _optional_body(node)
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _imports(child)


def _optional_body(node: ast.AST) -> list[ast.stmt]:
    """Statements that do not run in a kernel, or that expect an import to fail."""
    if isinstance(node, ast.If):
        test = ast.unparse(node.test)
        return node.body if test.endswith("TYPE_CHECKING") or test == "__name__ == '__main__'" else []
    if isinstance(node, ast.Try):
        caught = " ".join(ast.unparse(handler.type) for handler in node.handlers if handler.type)
        return node.body if "ImportError" in caught or "ModuleNotFoundError" in caught else []
    return []
