"""Writes each plug-in's source tree to disk, so that `__file__`, data files and tracebacks work as usual."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from kneec_runtime.plan import Plugin, digest
from kneec_runtime.plan.code import WITHOUT_CONTENTS

CODE_FOLDER = "KNEEC_CODE_FOLDER"
"""The environment variable that tells worker processes where the source trees were unpacked."""


def tree_name(plugin: Plugin) -> str:
    """Returns the folder and package name of a source tree. Plug-ins from the same file share one."""
    return f"kneec_plugin_{digest(repr((plugin.sha256, plugin.path, plugin.import_path)))[:16]}"


def unpack(plugin: Plugin, root: Path, contents: Mapping[str, str]) -> Path:
    """Writes a plug-in's source tree under `root` and returns its folder.

    `contents` maps hashes to the contents of the files that the plan does not hold itself.
    """
    tree = root / tree_name(plugin)
    if not tree.is_dir():
        # Renamed into place, because the workers of a training DataLoader may all do this at once.
        partial = Path(tempfile.mkdtemp(dir=root))
        files = {f.path: f.data(contents[f.sha256] if f.content is None else f.content) for f in plugin.files}
        for path, data in (files | {plugin.path: plugin.source.encode()}).items():
            (partial / path).parent.mkdir(parents=True, exist_ok=True)
            (partial / path).write_bytes(data)
        (stub := partial.with_suffix(".stub")).write_text(_stub(plugin), encoding="utf-8")
        stub.replace(tree.with_suffix(".py"))
        try:
            partial.rename(tree)
        except OSError:
            if not tree.is_dir():
                raise
    return tree


def _stub(plugin: Plugin) -> str:
    """Returns a module by which a process that the user's code starts, as in a pool, imports the tree."""
    text = plugin.model_dump_json(context=WITHOUT_CONTENTS)
    return f"from kneec_runtime.plugins.importing import import_tree\nimport_tree(__file__, {text!r})\n"


def tree_folder(plugin: Plugin) -> Path:
    """Returns the folder of a plug-in's source tree. Outside a kernel, it unpacks a temporary copy."""
    return unpack(plugin, Path(os.environ.get(CODE_FOLDER) or _own_folder()), {}).resolve()


@cache
def _own_folder() -> str:
    folder = tempfile.mkdtemp(prefix="kneec-code-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
