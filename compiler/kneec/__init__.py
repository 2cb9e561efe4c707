"""Compile a YAML ensemble into a validated, costed Kaggle kernel."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kneec.base.errors import CheckError, InputError, KneecError
    from kneec.cost.estimate import estimate
    from kneec.diff.compare import diff_specs
    from kneec.oof.scoring.scorecard import score
    from kneec.oof.selection.selector import Selector
    from kneec.render.builds import build
    from kneec.report.page import write_report
    from kneec.spec.catalog import load_catalog
    from kneec.spec.spec import load_spec

__all__ = [
    "CheckError",
    "InputError",
    "KneecError",
    "Selector",
    "build",
    "diff_specs",
    "estimate",
    "load_catalog",
    "load_spec",
    "score",
    "write_report",
]

# Imported on first use, so that each command loads only what it needs.
_HOMES = {
    "CheckError": "base.errors",
    "InputError": "base.errors",
    "KneecError": "base.errors",
    "Selector": "oof.selection.selector",
    "build": "render.builds",
    "diff_specs": "diff.compare",
    "estimate": "cost.estimate",
    "load_catalog": "spec.catalog",
    "load_spec": "spec.spec",
    "score": "oof.scoring.scorecard",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
