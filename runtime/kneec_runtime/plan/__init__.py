"""The data models that the compiler and the kernel exchange, such as the plan. They need only pydantic."""

from kneec_runtime.plan.base import Frozen, digest
from kneec_runtime.plan.code import CodeFile, Plugin
from kneec_runtime.plan.competition import Competition, SplitPaths, finding_key, finding_sets, listed_findings
from kneec_runtime.plan.ensemble import ROOT, Blend, Term, family_shares, reducer_names, source_shares
from kneec_runtime.plan.families import (
    BuiltinModel,
    Compute,
    Family,
    Feed,
    Member,
    Model,
    PluginModel,
    Route,
    batch_size,
    head_feeds,
)
from kneec_runtime.plan.groups import Group
from kneec_runtime.plan.inputs import (
    ArraysInput,
    Input,
    Plane,
    PluginInput,
    Slot,
    SlotsInput,
    StackInput,
    StepInput,
)
from kneec_runtime.plan.mounts import Mount, Part
from kneec_runtime.plan.plan import Plan, Task

__all__ = [
    "ROOT",
    "ArraysInput",
    "Blend",
    "BuiltinModel",
    "CodeFile",
    "Competition",
    "Compute",
    "Family",
    "Feed",
    "Frozen",
    "Group",
    "Input",
    "Member",
    "Model",
    "Mount",
    "Part",
    "Plan",
    "Plane",
    "Plugin",
    "PluginInput",
    "PluginModel",
    "Route",
    "Slot",
    "SlotsInput",
    "SplitPaths",
    "StackInput",
    "StepInput",
    "Task",
    "Term",
    "batch_size",
    "digest",
    "family_shares",
    "finding_key",
    "finding_sets",
    "head_feeds",
    "listed_findings",
    "reducer_names",
    "source_shares",
]
