"""A user's own code, as the plan carries it."""

import base64
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import FieldSerializationInfo, field_serializer

from kneec_runtime.plan.base import Frozen, digest
from kneec_runtime.plan.code_fingerprint import code_fingerprint
from kneec_runtime.plan.identity import NotHashed

WITHOUT_CONTENTS = "without contents"
"""The serialisation context for a kernel, which holds each file once in a `code_archive` instead."""


class CodeFile(Frozen):
    """A module that a plug-in imports, or a file that its `include` names."""

    path: str
    """From the root of the plug-in's tree, with forward slashes."""
    sha256: str
    binary: bool = False
    content: Annotated[str | None, NotHashed] = None
    """The text, or base64 if the file is binary."""
    needed: Annotated[bool, NotHashed] = True
    """False for a module that only the plug-in file's other functions use."""

    @classmethod
    def of(cls, path: str, data: bytes, *, needed: bool = True) -> Self:
        try:
            content, binary = data.decode(), False
        except UnicodeDecodeError:
            content, binary = base64.b64encode(data).decode(), True
        sha256 = hashlib.sha256(data).hexdigest()
        return cls(path=path, sha256=sha256, binary=binary, content=content, needed=needed)

    def data(self, content: str) -> bytes:
        """The file's bytes, given its own `content` or the one that an archive holds for it."""
        return base64.b64decode(content) if self.binary else content.encode()

    @field_serializer("content")
    def _content(self, content: str | None, info: FieldSerializationInfo) -> str | None:
        return None if info.context == WITHOUT_CONTENTS else content


class Plugin(Frozen):
    """A function in a user's own file, with the tree of other files that it needs."""

    file: str
    function: str
    source: str
    options_json: str = "{}"
    files: tuple[CodeFile, ...] = ()
    """The rest of the tree, whose root is the nearest folder that holds all of it."""
    folder: str = "."
    """Where `file` lies in the tree."""
    import_path: tuple[str, ...] = (".",)
    """The folders of the tree in which an import looks, in order."""

    @property
    def path(self) -> str:
        return self.file if self.folder == "." else f"{self.folder}/{self.file}"

    @property
    def sha256(self) -> str:
        """The hash of the whole tree. For a lone file it is the hash of its text."""
        listed = "".join(f"\0{file.path}\0{file.sha256}" for file in self.files)
        return digest(self.source + listed)

    @property
    def fingerprint(self) -> str:
        """A hash of the code that the function can run, without comments, docstrings or formatting."""
        return _fingerprint(self)

    @property
    def options(self) -> dict[str, Any]:
        return dict(json.loads(self.options_json))


@cache
def _fingerprint(plugin: Plugin) -> str:
    needed = [file for file in plugin.files if file.needed]
    modules = {f.path: f.content for f in needed if f.path.endswith(".py") and f.content is not None}
    data_files = {file.path: file.sha256 for file in needed if file.path not in modules}
    return code_fingerprint(plugin.source, plugin.function, modules, data_files)


def code_archive(plugins: Iterable[Plugin]) -> str:
    """The contents of the plug-ins' trees as JSON, with each distinct file once, under its hash."""
    contents = {file.sha256: file.content for plugin in plugins for file in plugin.files}
    return json.dumps({"format": 1, "files": contents}, indent=0, sort_keys=True)
