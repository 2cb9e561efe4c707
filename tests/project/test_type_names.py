"""Each type name has one meaning, so that a search for it finds one definition."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
REQUIRED_IN_EVERY_HEAD_FILE = "Head"


def type_names(source):
    """Yields the classes and type aliases that a module defines, without its type variables."""
    for node in ast.parse(source).body:
        match node:
            case ast.Assign(_, ast.Call(ast.Name("TypeVar" | "ParamSpec"))):
                continue
            case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                if name.lstrip("_")[:1].isupper() and not name.isupper():
                    yield name


def test_classes_and_aliases_count_as_types_and_nothing_else_does():
    source = "class A1b: ...\nRows = list[int]\n_Key: TypeAlias = str\nItem = TypeVar('Item')\nMAX = 1\nx = 2"
    assert list(type_names(source)) == ["A1b", "Rows", "_Key"]


def test_no_type_name_is_defined_twice():
    files = defaultdict(list)
    for path in [*(ROOT / "compiler").rglob("*.py"), *(ROOT / "runtime").rglob("*.py")]:
        for name in type_names(path.read_text(encoding="utf-8")):
            files[name].append(path.relative_to(ROOT).as_posix())
    del files[REQUIRED_IN_EVERY_HEAD_FILE]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
