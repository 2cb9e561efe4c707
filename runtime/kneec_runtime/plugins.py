"""Turns the text of a user's file, as the plan carries it, back into its function."""

import linecache
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from kneec_runtime.errors import RunError
from kneec_runtime.plan import Plugin


def load_plugin(plugin: Plugin) -> Callable[..., Any]:
    name = f"kneec_plugin_{plugin.sha256[:16]}"
    if name not in sys.modules:
        # Registered before it runs, as an import would be: dataclasses and tracebacks look it up.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = label = f"{name}/{plugin.file}"
        linecache.cache[label] = (len(plugin.source), None, plugin.source.splitlines(keepends=True), label)
        try:
            exec(compile(plugin.source, label, "exec"), module.__dict__)
        except Exception as error:
            del sys.modules[name]
            raise RunError(f"plug-in {plugin.file} failed on import: {error!r}") from error
    function: Callable[..., Any] = getattr(sys.modules[name], plugin.function)
    return function
