"""Parses YAML into nodes that remember their place.

Scalars follow YAML 1.2, where PyYAML follows 1.1: `1e-3` is a number, while `9:00` and `no` are text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_VALUES = 200_000
MAX_DEPTH = 32

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)(e[-+]?[0-9]+)?|[-+]?\.inf|\.nan")


@dataclass(slots=True)
class YamlNode:
    """One YAML value with its position in the file, and the nodes of its children."""

    value: Any
    """The value as plain Python data, including that of its children."""
    event: yaml.Event
    children: dict[str | int, "YamlNode"] = field(default_factory=dict)
    keys: dict[str | int, yaml.Event] = field(default_factory=dict)
    size: int = 1
    """The number of values in this node once aliases are expanded."""


ProblemCallback = Callable[[yaml.Event, str, str], None]


def parse(text: str, report: ProblemCallback) -> YamlNode | None:
    """Parses YAML text, and returns None if it is empty.

    Raises `yaml.YAMLError` for a syntax error. Other problems, such as a duplicate key, are passed to
    `report`.
    """
    events = yaml.parse(text, Loader=yaml.CSafeLoader)
    composer = _Composer(events, report)
    root = None
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            node = composer.node(event, depth=0)
            if root is not None and node.value is not None:
                raise _fatal(event, "a second document after `---`; a file holds one")
            root = root or node
    return root


def _fatal(event: yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    mark: Any = event.start_mark
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.style or event.tag:
        return event.value
    word = event.value.lower()
    if word in _WORDS:
        return _WORDS[word]
    if _INTEGER.fullmatch(word):
        return int(word)
    if _FLOAT.fullmatch(word):
        return float(word.replace(".inf", "inf").replace(".nan", "nan"))
    return event.value


class _Composer:
    """Builds nodes from PyYAML's events, within the limits on size and depth."""

    def __init__(self, events: Iterator[yaml.Event], report: ProblemCallback) -> None:
        self.events = events
        self.report = report
        self.anchors: dict[str | None, YamlNode] = {}
        self.values = 0

    def node(self, event: yaml.Event, depth: int) -> YamlNode:
        assert isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _fatal(event, f"the alias *{event.anchor} has no finished anchor before it")
            self._count(event, self.anchors[event.anchor].size)
            return self.anchors[event.anchor]
        if depth > MAX_DEPTH:
            raise _fatal(event, f"nested more than {MAX_DEPTH} levels deep")
        if (tag := getattr(event, "tag", None)) not in (None, "tag:yaml.org,2002:str"):
            raise _fatal(event, f"the tag {tag} is not allowed; write plain values")
        before = self.values
        self._count(event, 1)
        if isinstance(event, yaml.ScalarEvent):
            node = YamlNode(_scalar(event), event)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = list(self._items(depth))
            node = YamlNode([item.value for item in items], event, dict(enumerate(items)))
        else:
            node = self._mapping(event, depth)
        node.size = self.values - before
        self.anchors[event.anchor] = node
        return node

    def _count(self, event: yaml.Event, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise _fatal(event, f"more than {MAX_VALUES:,} values once aliases are expanded")

    def _items(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def _mapping(self, start: yaml.Event, depth: int) -> YamlNode:
        node = YamlNode(None, start)
        items = self._items(depth)
        for key, child in zip(items, items, strict=True):
            if not isinstance(key.event, yaml.ScalarEvent):
                raise _fatal(key.event, "a key must be a name")
            name = key.event.value
            if name in node.keys:
                self.report(key.event, f"duplicate key {name!r}", "keep one of the two")
            else:
                node.keys[name], node.children[name] = key.event, child
        if merged := node.children.pop("<<", None):
            for base in merged.children.values() if isinstance(merged.value, list) else [merged]:
                if not isinstance(base.value, dict):
                    raise _fatal(node.keys["<<"], "`<<` merges only mappings")
                node.children, node.keys = base.children | node.children, base.keys | node.keys
        node.value = {name: child.value for name, child in node.children.items()}
        return node
