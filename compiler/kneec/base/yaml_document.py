"""Loads and validates a YAML file, and collects its problems with their line and column."""

import copy
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from kneec.base import yaml_nodes
from kneec.base.errors import MAX_SHOWN, InputError, Place, Problem, suggest
from kneec.base.files import FileSystem, read_limited
from kneec.base.validation_messages import explain_validation_error, without_follow_on_errors

KeyPath = tuple[str | int, ...]
"""The path from the root of a document to one value, as mapping keys and list indices."""
_MAX_PROBLEMS = 10 * MAX_SHOWN
"""Checking stops after this many problems, since finding a suggestion for each would be slow."""


class Document:
    """A parsed YAML file.

    A syntax error raises InputError at once, and later problems collect in `problems`.
    """

    def __init__(self, path: Path, files: FileSystem, named_at: Place | None = None) -> None:
        self.path = path
        self.files = files
        self.label = files.label(path)
        self.problems: list[Problem] = []
        self._faulty: set[KeyPath] = set()
        text = self._read(named_at)
        self._lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text)
        self._root = self._parse(text)

    def _read(self, named_at: Place | None) -> str:
        try:
            return read_limited(self.files, self.path).decode("utf-8-sig")
        except OSError as error:
            raise InputError(Problem(f"cannot read {self.label}: {error.strerror}", named_at)) from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self.label}:{line}: not UTF-8 text", help="save the file as UTF-8") from None

    def _parse(self, text: str) -> yaml_nodes.YamlNode:
        def report(event: yaml.Event, message: str, help: str) -> None:
            self.problems.append(Problem(message, self._span(event.start_mark, event.end_mark), help))

        try:
            root = yaml_nodes.parse(text, report)
        except yaml.MarkedYAMLError as error:
            place = self._span(error.problem_mark, error.problem_mark)
            problem = Problem(
                f"cannot read this YAML: {error.problem}", place, _syntax_fix(error, place, self._lines)
            )
            raise InputError(*self.problems, problem) from None
        except yaml.YAMLError as error:
            raise InputError(f"{self.label} is not YAML: {str(error).splitlines()[0]}") from None
        if root is None or not isinstance(root.value, dict):
            place = Place(self.label, 1, 1, 1, self._lines[0])
            cause = "the file is empty" if root is None else "expected lines of `key: value`"
            raise InputError(Problem(cause, place))
        return root

    def _span(self, start: Any, end: Any) -> Place:
        text = self._lines[start.line] if start.line < len(self._lines) else ""
        width = (end.column if end.line == start.line else len(text)) - start.column
        return Place(self.label, start.line + 1, start.column + 1, width, text)

    def _follow(self, keys: KeyPath) -> tuple[KeyPath, yaml.Event, yaml.Event]:
        """Finds the place in the YAML file that a path of keys leads to.

        Steps that the file lacks, such as pydantic's union tags, are skipped. Returns the keys that were
        found, and the parser's events for the last key and for its value.
        """
        found: KeyPath = ()
        node, key = self._root, self._root.event
        for step in keys:
            if step in node.children:
                key = node.keys.get(step, node.children[step].event)
                found, node = (*found, step), node.children[step]
        is_written = isinstance(node.event, yaml.ScalarEvent) and node.event.value
        return found, key, node.event if is_written else key

    def place(self, keys: KeyPath, *, at_key: bool = False) -> Place:
        """Returns the position of the value at `keys`, or with `at_key` of its key."""
        _, key, value = self._follow(keys)
        event = key if at_key else value
        return self._span(event.start_mark, event.end_mark)

    def report(self, keys: KeyPath, message: str, help: str | None = None, *, at_key: bool = False) -> None:
        """Adds a problem that points at the value at `keys`, or with `at_key` at its key."""
        self.problems.append(Problem(message, self.place(keys, at_key=at_key), help))
        self.mark_faulty(keys)
        if len(self.problems) > _MAX_PROBLEMS:
            raise InputError(*self.problems)

    def mark_faulty(self, keys: KeyPath) -> None:
        """Makes `is_faulty` true for these keys and for those above them, without reporting anything."""
        self._faulty.update(keys[:length] for length in range(len(keys) + 1))

    def known(
        self, keys: KeyPath, kind: str, name: str, names: Iterable[str], *, at_key: bool = False
    ) -> bool:
        """Whether `name` is among `names`. If it is not, reports it as unknown and suggests the closest."""
        if name not in names:
            self.report(keys, f"unknown {kind} {name!r}", suggest(name, names), at_key=at_key)
        return name in names

    def is_faulty(self, *keys: str | int) -> bool:
        """Whether a problem was reported at or below these keys, so that follow-on errors can be skipped."""
        return keys in self._faulty

    def names(self, *keys: str) -> list[str]:
        """Returns the keys of the mapping at `keys` as they were written, even those with invalid values."""
        value = self._root.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return list(value) if isinstance(value, dict) else []

    def validate[Model: BaseModel](
        self, model: type[Model], placeholders: Mapping[str, Any] | None = None
    ) -> Model:
        """Validates the file against a pydantic model, and reports every error.

        Returns the model without the invalid parts, so that further checks can run.

        `placeholders` stand in for missing required keys. Raises InputError if nothing valid is left.
        """
        data = self._root.value
        for attempt in range(8):
            try:
                return model.model_validate(data)
            except ValidationError as failure:
                data = copy.deepcopy(data)
                errors = failure.errors(include_url=False)
                # Only the first attempt is reported. Later ones fail only because invalid parts were removed.
                for error in (
                    without_follow_on_errors(errors[: 2 * _MAX_PROBLEMS], model) if attempt == 0 else ()
                ):
                    message, help, at_key = explain_validation_error(error, model)
                    self.report(self._follow(error["loc"])[0], message, help, at_key=at_key)
                for error in errors:
                    missing = error["loc"][-1] if error["type"] == "missing" else None
                    found = self._follow(error["loc"] if missing is None else error["loc"][:-1])[0]
                    self.mark_faulty(found if missing is None else (*found, missing))
                    _prune(data, found, missing, placeholders or {})
        raise InputError(*self.problems)

    def load[Model: BaseModel](self, model: type[Model]) -> Model:
        """Returns the file as a validated model. Raises InputError if it has any problem."""
        value = self.validate(model)
        if self.problems:
            raise InputError(*self.problems)
        return value


def _syntax_fix(error: yaml.MarkedYAMLError, place: Place, lines: list[str]) -> str | None:
    if "\t" in place.text[: place.column]:
        return "indent with spaces, not tabs"
    if place.text.startswith("```"):
        return "take out the ``` lines, which are Markdown"
    # A key without its space reads as text, and the parser stumbles only on the next key.
    for number, line in list(enumerate(lines, 1))[max(place.line - 2, 0) : place.line]:
        if "\xa0" in line:
            return f"line {number} has a no-break space; type a plain one"
        if re.match(r"\s*\w+:\S", line):
            return f"put a space after the colon on line {number}"
    if place.text[place.column - 1 :].startswith("{fold}"):
        return "inside [...] or {...}, put a name that has {fold} in quotes"
    return (
        f"this came up {error.context} on line {error.context_mark.line + 1}" if error.context_mark else None
    )


def _prune(data: Any, keys: KeyPath, missing: str | int | None, placeholders: Mapping[str, Any]) -> None:
    holder = last = None
    for key in keys:
        if isinstance(data, dict):
            if key not in data:
                return
            holder, last = data, key
        data = data[key]
    if isinstance(missing, str) and missing in placeholders:
        data[missing] = placeholders[missing]
    elif holder is not None:
        del holder[last]
