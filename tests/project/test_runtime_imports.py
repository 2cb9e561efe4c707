"""The runtime keeps the rule that it sets for plug-ins."""

import ast
import sys
from pathlib import Path

import kneec_runtime
from kneec.spec.kaggle_image import kaggle_image


def test_the_runtime_imports_only_what_kaggles_image_has():
    imported = set()
    for file in Path(kneec_runtime.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert "torch" in imported
    assert imported - sys.stdlib_module_names - set(kaggle_image().present) == set()
