"""Renders the kernel script and its metadata."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import kneec_runtime
import kneec_templates
from kneec.base.errors import CheckError, printable
from kneec.render.summary import summary_lines
from kneec_runtime.plan import Plan
from kneec_runtime.plan.code import WITHOUT_CONTENTS, code_archive

KERNEL, METADATA, PLAN = "kernel.py", "kernel-metadata.json", "plan.json"
KERNEL_LIMIT = 900_000
SIGNATURE = "# A Kaggle kernel written by kneec."
"""The first line of every kernel, by which kneec recognises one that any of its versions wrote."""
UNKNOWN_OWNER = "INSERT_OWNER_HERE"
_TEMPLATE = Path(kneec_templates.__file__).with_name("kernel.py.j2")


def render(plan: Plan, owner: str | None = None) -> dict[str, str]:
    """Returns the text of each file in a build folder. The same arguments always give the same bytes."""
    return {
        KERNEL: render_kernel(plan),
        METADATA: json.dumps(kernel_metadata(plan, owner), indent=2) + "\n",
        PLAN: plan.model_dump_json(indent=2) + "\n",
    }


def render_kernel(plan: Plan) -> str:
    """Returns the kernel script, with the plan and the runtime embedded.

    Raises CheckError if it is too large.
    """
    import jinja2  # Imported late, because `plan` and `diff` seldom need to render.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE.parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment=printable, literal=_literal)
    script = environment.get_template(_TEMPLATE.name).render(**_plan_texts(plan), runtime=_runtime_sources())
    # Kaggle's client opens the script in the locale's encoding. Inside a literal the escapes are exact.
    script = script.encode("ascii", "backslashreplace").decode()
    if len(script) >= KERNEL_LIMIT:
        raise CheckError(
            f"{plan.name}'s kernel would be {len(script):,} bytes, but the limit is {KERNEL_LIMIT:,}",
            help="use fewer members or smaller plug-in files",
        )
    return script


def check_kernel_size(plan: Plan) -> None:
    """Raises CheckError if the kernel would be too large. It is rendered only if it comes near the limit."""
    if runtime_size_bound() + plan_size_bound(plan) >= KERNEL_LIMIT:
        render_kernel(plan)


@cache
def runtime_size_bound() -> int:
    """Returns an upper bound on the bytes that the template and the runtime add to every kernel."""
    return _TEMPLATE.stat().st_size + _size_bound(_runtime_sources())


def plan_size_bound(plan: Plan) -> int:
    """Returns an upper bound on the bytes that a plan adds to its kernel."""
    return _size_bound(_plan_texts(plan))


def _size_bound(texts: dict[str, Any]) -> int:
    """Returns an upper bound on the rendered size of these texts.

    JSON escapes everything that the template does except single quotes, and the wide indent allows for the
    template's own punctuation.
    """
    dumped = json.dumps(texts, indent=24)
    return len(dumped) + dumped.count("'")


def _plan_texts(plan: Plan) -> dict[str, Any]:
    return {
        "summary": summary_lines(plan),
        "code": code_archive(() if plan.code_archive else plan.plugins),
        "plan_json": plan.model_dump_json(context=WITHOUT_CONTENTS)
        .replace('{"name":', '\n{"name":')
        .lstrip(),
    }


def kernel_metadata(plan: Plan, owner: str | None = None) -> dict[str, object]:
    """Returns the contents of `kernel-metadata.json`. `owner` is the Kaggle account that will push it."""

    def sources(kind: str) -> list[str]:
        return sorted(f"{m.owner or owner or UNKNOWN_OWNER}/{m.slug}" for m in plan.mounts if m.kind == kind)

    return {
        "id": f"{owner or UNKNOWN_OWNER}/{plan.name}",
        "title": plan.name,
        "code_file": KERNEL,
        "language": "python",
        "kernel_type": "script",
        "is_private": True,
        "enable_gpu": True,
        "enable_tpu": False,
        "enable_internet": False,
        "machine_shape": plan.accelerator.machine_shape,
        "competition_sources": [plan.competition.slug],
        "dataset_sources": sources("dataset"),
        "kernel_sources": sources("kernel"),
        "model_sources": sources("model"),
    }


def _literal(text: str) -> str:
    """Returns the text as a triple-quoted Python string, so that it stays readable in the kernel."""
    escaped = text.replace("\\", "\\\\").replace("'''", r"\'\'\'")
    return f"'''\\\n{escaped.removesuffix(chr(10))}\n'''"


def _runtime_sources() -> dict[str, str]:
    package = Path(kneec_runtime.__file__).parent
    sources = {}
    # Walked by hand, because `rglob` and `relative_to` take longer than reading the files.
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        path = Path(folder)
        prefix = path.relative_to(package.parent).as_posix()
        for name in names:
            if name.endswith(".py") and not f"{prefix}/".startswith(f"{package.name}/local/"):
                sources[f"{prefix}/{name}"] = (path / name).read_text(encoding="utf-8")
    return dict(sorted(sources.items()))
