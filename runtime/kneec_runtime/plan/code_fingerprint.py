"""Hashes Python code by its syntax tree, so that editing a comment does not count as changing a model."""

import ast
import copy
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from kneec_runtime.plan.base import digest
from kneec_runtime.plan.layout import KAGGLE_PYTHON

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOKUPS_BY_TEXT = {"globals", "__name__", "__subclasses__"}
_CALLS_BY_TEXT = re.compile(r"(?<![\w.])(eval\(|exec\(|vars\(\)|locals\(\))")
_MAY_BE_PYTHON_3_15 = re.compile(r"\blazy\s+(import|from)\b|[\[({]\s*\*")


@cache
def parsed(source: str) -> ast.Module:
    """Parses code as Kaggle's Python would, so that newer syntax is refused before it gets there."""
    tree = ast.parse(source, feature_version=KAGGLE_PYTHON)
    # `feature_version` lets these two forms of Python 3.15 through. The search saves walking most files.
    for node in ast.walk(tree) if _MAY_BE_PYTHON_3_15.search(source) else ():
        is_comprehension = hasattr(node, "generators")
        unpacks = isinstance(getattr(node, "elt", None), ast.Starred) or getattr(node, "value", "") is None
        if getattr(node, "is_lazy", False) or (is_comprehension and unpacks):
            raise SyntaxError(f"line {getattr(node, 'lineno', 1)} needs Python 3.15")
    return tree


def code_fingerprint(
    source: str, function: str, modules: Mapping[str, str], data_files: Mapping[str, str]
) -> str:
    """Hashes the code in `source` that `function` can run, together with the files that it depends on.

    `modules` maps the path of each imported module to its text. `data_files` maps other paths to their
    hashes.
    """
    own = _structure(needed_statements(source, function))
    imported = {path: _module_digest(text) for path, text in modules.items()}
    return digest(json.dumps([function, own, imported, data_files], sort_keys=True))


@cache
def needed_statements(source: str, function: str) -> list[ast.stmt]:
    """Returns a file's top-level statements, without the definitions and imports that `function` never uses.

    A recipe and a model often share one file, and an edit to the model cannot change the recipe's pixels.
    """
    statements = [one for node in parsed(source).body if not is_main_block(node) for one in _split(node)]
    uses = [_names_in(node) for node in statements]
    used_anywhere = {function}.union(*uses)
    if used_anywhere & _LOOKUPS_BY_TEXT or _CALLS_BY_TEXT.search(source):
        return statements
    defines = [_defined_name(node, used_anywhere) for node in statements]
    named = list(zip(defines, uses, strict=True))
    needed: set[str | None] = {function, None}
    while new := set().union(*(used for name, used in named if name in needed)) - needed:
        needed |= new
    return [node for node, name in zip(statements, defines, strict=True) if name in needed]


def is_main_block(node: ast.AST) -> bool:
    match node:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__", None)]), _, []):
            return True
    return False


def _split(node: ast.stmt) -> Iterator[ast.stmt]:
    """Splits an import of several names into one import for each name. Other statements pass unchanged."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            single = copy.copy(node)
            single.names = [alias]
            yield single
    else:
        yield node


def _names_in(node: ast.stmt) -> set[str]:
    found = (getattr(inner, "id", None) or getattr(inner, "attr", None) for inner in ast.walk(node))
    return {name for name in found if name}


def _defined_name(node: ast.stmt, used_anywhere: set[str]) -> str | None:
    """Returns the name that a statement defines, or None if the statement may also have other effects."""
    if isinstance(node, _DEFINITIONS):
        return None if node.decorator_list else node.name
    if isinstance(node, ast.Import | ast.ImportFrom):
        name = node.names[0].asname or node.names[0].name.partition(".")[0]
        return name if name in used_anywhere else None  # An unused import is there for its side effects.
    return None


@cache
def _module_digest(source: str) -> str:
    return digest(json.dumps(_structure([node for node in parsed(source).body if not is_main_block(node)])))


def _structure(node: Any) -> Any:
    """Converts a syntax tree to JSON data. Unlike `ast.dump`, it is the same in every Python version."""
    if isinstance(node, list):
        return [_structure(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 adds empty pieces to an f-string
        return ["f", *(_structure(piece) for piece in node.values if getattr(piece, "value", None) != "")]
    if isinstance(node, ast.AST):
        fields = {name: _structure(value) for name in node._fields if (value := getattr(node, name, None))}
        return [type(node).__name__, fields]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
