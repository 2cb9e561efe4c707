"""Whole trips, for callers that want only the result."""

from pathlib import Path

from kneec.spec.spec import Spec
from kneec_runtime.plan import Plan


def rehearse(spec: Spec, plan: Plan) -> Path:
    """Pushes a task's plan and waits. Returns the folder with its `receipt.json` and `plan.json`."""
    raise NotImplementedError
