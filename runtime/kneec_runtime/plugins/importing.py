"""Imports each plug-in in isolation, so that it sees the modules of its own source tree only.

Each tree becomes a package with a unique name. Inside it, `import src.data` resolves to that package's
`src.data`, so two plug-ins can each have their own `src`.
"""

import builtins
import contextlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.plan import Plugin
from kneec_runtime.plugins.trees import tree_folder, tree_name

_trees: dict[str, "_Tree"] = {}
_IMPORT_MACHINERY = ("<frozen importlib", importlib.__file__, __file__)


def load_plugin(plugin: Plugin) -> Callable[..., Any]:
    """Imports a plug-in and returns its function. The plug-in's file is executed once per process."""
    name = tree_name(plugin)
    tree = _trees.get(name) or _Tree(tree_folder(plugin), plugin)
    function: Callable[..., Any] = getattr(tree.plugin_module(), plugin.function)

    def call(*arguments: Any) -> Any:
        with tree.working_folder(), tree.timm_models():
            return function(*arguments)

    return call


def import_tree(stub: str, plugin_json: str) -> None:
    """Registers the source tree that lies beside the module `stub`, in that module's place."""
    _Tree(Path(stub).with_suffix(""), Plugin.model_validate_json(plugin_json))


def user_traceback(error: BaseException) -> str:
    """Formats an error's traceback from the first frame of user code, with the user's own file names."""
    start = error.__traceback__
    while start and start.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in _trees:
        start = start.tb_next
    report = traceback.TracebackException(type(error), error, start or error.__traceback__)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_IMPORT_MACHINERY)]
    text = "".join(report.format())
    if start:
        text += _include_hint(error, _trees[start.tb_frame.f_globals["__name__"].partition(".")[0]])
    for name, tree in _trees.items():
        text = text.replace(str(tree.folder / "_")[:-1], "").replace(f"{name}.", "")
    return text.strip()


def _include_hint(error: BaseException, tree: "_Tree") -> str:
    """Explains why a plug-in may fail to find a file or module that its own script finds."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = f"the module {error.name}"
    elif isinstance(error, FileNotFoundError) and isinstance(error.filename, str | Path):
        missing, path = str(error.filename), Path(error.filename)
        if path.is_absolute() and tree.name not in missing:
            return ""
        if any(f"/{file.path}".endswith(f"/{path.as_posix()}") for file in tree.plugin.files):
            return (
                f"help: {missing} is included, but a relative path starts at the plug-in's folder, and works "
                "only until the plug-in's function returns. Open it there, or by a path from `__file__`."
            )
    else:
        return ""
    return (
        "help: a plug-in runs in a copy of your code, which has only the files that its import statements "
        f"name. If {missing} is one of your own files, list it under `include` in the catalog."
    )


def error_with_traceback(error: RunError) -> str:
    """Returns an error's message, followed by the traceback of the user's code if that caused the error."""
    cause = error.__cause__ if isinstance(error, PluginError) else None
    return f"{error}\n{user_traceback(cause)}" if cause else str(error)


class _Tree:
    """One plug-in's unpacked source tree, registered as a package with its own `__import__`."""

    def __init__(self, folder: Path, plugin: Plugin) -> None:
        name = folder.name
        self.name, self.plugin, self.folder = name, plugin, folder
        self._timm_models: dict[str, Any] = {}
        if str(folder.parent) not in sys.path:
            sys.path.append(str(folder.parent))  # New processes inherit it, and find the tree's stub there.
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._own_modules: set[str] = set()
        self._package = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
        self._search_path = self._package.__path__ = [
            str(self.folder / folder) for folder in plugin.import_path
        ]
        sys.modules[name], _trees[name] = self._package, self
        _install_hooks()

    def plugin_module(self) -> ModuleType:
        name = f"{self.name}.{self.plugin.file.removesuffix('.py').replace('.', '_')}"
        if name not in sys.modules:
            loader = _Loader(name, str(self.folder / self.plugin.path))
            spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
            assert spec
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                with self.working_folder(), self.timm_models():
                    loader.exec_module(module)
            except (Exception, SystemExit) as error:
                del sys.modules[name]
                cause = user_traceback(error)
                raise RunError(f"plug-in {self.plugin.file} failed on import:\n{cause}") from error
        return sys.modules[name]

    def working_folder(self) -> contextlib.AbstractContextManager[None]:
        """Changes to the plug-in's folder if it has data files, since scripts open them by relative paths."""
        has_data = any(not file.path.endswith(".py") for file in self.plugin.files)
        return contextlib.chdir(self.folder / self.plugin.folder) if has_data else contextlib.nullcontext()

    @contextlib.contextmanager
    def timm_models(self) -> Iterator[None]:
        """Lets `timm.create_model` build this tree's models, although other code may use their names too."""
        _timm_registry().update(self._timm_models)
        try:
            yield
        finally:
            for name, function in _timm_registry().items():
                if function.__module__.startswith(self.name):
                    self._timm_models[name] = function
                    _timm_registry()[name] = getattr(sys.modules["timm.models"], name, function)

    def owns(self, module: str) -> bool:
        """Whether a top-level module belongs to this source tree, rather than to an installed library."""
        if module not in self._own_modules and module != "kneec_runtime":
            self._adopt_search_path()
            spec = PathFinder.find_spec(module, self._search_path)
            # A folder without `__init__.py` gives way to an installed library of the same name.
            if spec and (spec.origin or not _is_installed(module)):
                self._own_modules.add(module)
        return module in self._own_modules

    def _adopt_search_path(self) -> None:
        """Also searches the tree's folders that the user's code has added to `sys.path` at run time."""
        added = [str(Path(entry).resolve()) for entry in sys.path if self.name in str(entry)]
        self._search_path[:0] = [folder for folder in added if folder not in self._search_path]

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self.owns(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]


def _timm_registry() -> dict[str, Any]:
    """Returns timm's model functions by name, without importing timm."""
    return getattr(sys.modules.get("timm.models._registry"), "_model_entrypoints", {})


def _is_installed(module: str) -> bool:
    libraries = [entry for entry in sys.path if not any(tree in str(entry) for tree in _trees)]
    spec = PathFinder.find_spec(module, libraries)
    return module in sys.stdlib_module_names or bool(spec and spec.origin)


class _Loader(SourceFileLoader):
    """Executes a plug-in's module with the `__import__` of its source tree."""

    def get_code(self, fullname: str) -> CodeType:
        # The plan stores source as UTF-8, so any encoding that the file declares must be ignored.
        return compile(Path(self.path).read_text(encoding="utf-8"), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _trees[self.name.partition(".")[0]].builtins
        super().exec_module(module)


class _Finder:
    """An import hook that loads the modules of plug-in source trees with `_Loader`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in _trees else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


@cache
def _install_hooks() -> None:
    sys.meta_path.insert(0, _Finder())
    import_module = importlib.import_module

    def import_for_caller(name: str, package: str | None = None) -> ModuleType:
        """Replaces `importlib.import_module`, looking first in the source tree of the calling plug-in."""
        absolute = importlib.util.resolve_name(name, package) if package else name
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe(1)))
        tree = next(filter(None, (_trees.get(str(caller).partition(".")[0]) for caller in callers)), None)
        if tree and not absolute.startswith(".") and tree.owns(absolute.partition(".")[0]):
            return import_module(f"{tree.name}.{absolute}")
        return import_module(name, package)

    importlib.import_module = import_for_caller
