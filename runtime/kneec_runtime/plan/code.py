"""The source files of a user's plug-in, as they are stored in the plan."""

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
"""A serialisation context that omits file contents. A kernel stores them once, in its `code_archive`."""


class CodeFile(Frozen):
    """A file that a plug-in needs: a module that it imports, or a file that its `include` key lists."""

    path: str
    """The path from the root of the plug-in's source tree, with forward slashes."""
    sha256: str
    binary: bool = False
    content: Annotated[str | None, NotHashed] = None
    """The file's text, or its base64 encoding if the file is binary."""
    needed: Annotated[bool, NotHashed] = True
    """False if the plug-in's function never uses this module, although other functions in its file do."""

    @classmethod
    def of(cls, path: str, data: bytes, *, needed: bool = True) -> Self:
        try:
            content, binary = data.decode(), False
        except UnicodeDecodeError:
            content, binary = base64.b64encode(data).decode(), True
        sha256 = hashlib.sha256(data).hexdigest()
        return cls(path=path, sha256=sha256, binary=binary, content=content, needed=needed)

    def data(self, content: str) -> bytes:
        """Decodes `content`, taken from this object or from a code archive, into the file's bytes."""
        return base64.b64decode(content) if self.binary else content.encode()

    @field_serializer("content")
    def _content(self, content: str | None, info: FieldSerializationInfo) -> str | None:
        return None if info.context == WITHOUT_CONTENTS else content


class Plugin(Frozen):
    """A function in a user's own Python file, together with the other files that it needs."""

    file: str
    function: str
    source: str
    options_json: str = "{}"
    files: tuple[CodeFile, ...] = ()
    """The other files of the source tree. The tree's root is the nearest folder that contains them all."""
    folder: str = "."
    """The folder of `file`, relative to the root of the source tree."""
    import_path: tuple[str, ...] = (".",)
    """The folders of the source tree that imports search, in order."""

    @property
    def path(self) -> str:
        return self.file if self.folder == "." else f"{self.folder}/{self.file}"

    @property
    def sha256(self) -> str:
        """The hash of the whole source tree.

        For a plug-in of one file, it is the hash of that file's text.
        """
        listed = "".join(f"\0{file.path}\0{file.sha256}" for file in self.files)
        return digest(self.source + listed)

    @property
    def fingerprint(self) -> str:
        """A hash of the code that the plug-in's function can run, ignoring comments and formatting."""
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
    """Returns the contents of all the plug-ins' files as JSON, with each file stored once under its hash."""
    contents = {file.sha256: file.content for plugin in plugins for file in plugin.files}
    return json.dumps({"format": 1, "files": contents}, indent=0, sort_keys=True)
