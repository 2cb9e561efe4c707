"""Reads a module's additions to `sys.path` from its text, without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

_UNCHANGED = {"str", "fspath", "resolve", "absolute", "as_posix", "abspath", "realpath", "normpath"}
_JOINED = {"Path", "join", "joinpath"}


class PathExpressions:
    """Works out paths that are built from `__file__`, text and earlier variables."""

    def __init__(self, file: Path, working_folder: Path) -> None:
        self._variables = {"__file__": str(file)}
        self._working_folder = working_folder

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        """Remembers a variable's value, if it is a path that can be worked out."""
        if isinstance(target, ast.Name) and (path := self._value(value)) is not None:
            self._variables[target.id] = path

    def additions(self, statement: ast.stmt) -> Iterator[tuple[Path, bool]]:
        """Yields each folder that the statement puts on `sys.path`, and whether it goes in front."""
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(target, method), [*_, added])) if _is_sys_path(target):
                is_addition, in_front = method in ("insert", "append", "extend"), method == "insert"
            case ast.AugAssign(target, ast.Add(), added) if _is_sys_path(target):
                is_addition, in_front = True, False
            case ast.Assign([ast.Subscript(target)], added) if _is_sys_path(target):
                is_addition, in_front = True, True
            case _:
                return
        for item in added.elts if isinstance(added, ast.List | ast.Tuple) else [added]:
            if is_addition and (path := self._value(item)) is not None:
                yield Path(os.path.normpath(self._working_folder / path)), in_front

    def _value(self, node: ast.expr) -> str | None:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._variables.get(name)
            case ast.Attribute(_, "pardir"):
                return ".."
            case ast.Attribute(inner, "parent"):
                return self._joined([inner], "..")
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(level))) if level < 32:
                return self._joined([inner], *[".."] * (level + 1))
            case ast.BinOp(left, ast.Div(), right):
                return self._joined([left, right])
            case ast.BinOp(left, ast.Add(), right):
                return self._concatenated([left, right])
            case ast.JoinedStr(pieces):
                return self._concatenated([getattr(p, "value", p) if _is_field(p) else p for p in pieces])
            case ast.Call(ast.Name(function), arguments):
                return self._call(function, arguments)
            case ast.Call(ast.Attribute(owner, function), arguments):
                is_method = self._value(owner) is not None
                return self._call(function, [owner, *arguments] if is_method else arguments)
        return None

    def _call(self, function: str, arguments: list[ast.expr]) -> str | None:
        if function in ("cwd", "getcwd"):
            return str(self._working_folder)
        if function == "dirname":
            return self._joined(arguments, "..")
        if function == "with_name" and len(arguments) == 2:
            return self._joined([arguments[0], ast.Constant(".."), arguments[1]])
        return self._joined(arguments) if function in _UNCHANGED | _JOINED else None

    def _joined(self, nodes: list[ast.expr], *more: str) -> str | None:
        values = [value for node in nodes if (value := self._value(node)) is not None]
        return os.path.normpath(Path(*values, *more)) if len(values) == len(nodes) else None

    def _concatenated(self, nodes: list[ast.expr]) -> str | None:
        values = [value for node in nodes if (value := self._value(node)) is not None]
        return "".join(values) if len(values) == len(nodes) else None


def _is_field(piece: ast.expr) -> bool:
    return isinstance(piece, ast.FormattedValue)


def _is_sys_path(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "path" and getattr(node.value, "id", "") == "sys"
