"""Renders the kernel script and its metadata."""

import json
from pathlib import Path

import jinja2

import kneec_runtime
import kneec_templates
from kneec.base.errors import CheckError, printable
from kneec.render.summary import summary_lines
from kneec_runtime.plan import Plan

KERNEL, METADATA, PLAN = "kernel.py", "kernel-metadata.json", "plan.json"
KERNEL_LIMIT = 900_000
SIGNATURE = "# A Kaggle kernel written by kneec."
"""How the template begins, in every version."""
UNKNOWN_OWNER = "INSERT_OWNER_HERE"


def render(plan: Plan, owner: str | None = None) -> dict[str, str]:
    """The files of a build folder: the same bytes for the same arguments."""
    return {
        KERNEL: render_kernel(plan),
        METADATA: json.dumps(kernel_metadata(plan, owner), indent=2) + "\n",
        PLAN: plan.model_dump_json(indent=2) + "\n",
    }


def render_kernel(plan: Plan) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(kneec_templates.__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment=printable, literal=_literal)
    script = environment.get_template("kernel.py.j2").render(
        summary=summary_lines(plan),
        plan_json=plan.model_dump_json().replace('{"name":', '\n{"name":').lstrip(),
        runtime=_runtime_sources(),
    )
    # Kaggle's client opens the script in the locale's encoding. Inside a literal the escapes are exact.
    script = script.encode("ascii", "backslashreplace").decode()
    if len(script) >= KERNEL_LIMIT:
        raise CheckError(
            f"{plan.name}'s kernel would be {len(script):,} bytes; the limit is {KERNEL_LIMIT:,}",
            help="use fewer members or smaller plug-in files",
        )
    return script


def kernel_metadata(plan: Plan, owner: str | None = None) -> dict[str, object]:
    """`owner` is the account that pushes."""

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
        "machine_shape": "NvidiaTeslaT4",
        "competition_sources": [plan.competition.slug],
        "dataset_sources": sources("dataset"),
        "kernel_sources": sources("kernel"),
        "model_sources": sources("model"),
    }


def _literal(text: str) -> str:
    """A Python string that reads like the text itself."""
    escaped = text.replace("\\", "\\\\").replace("'''", r"\'\'\'")
    return f"'''\\\n{escaped.removesuffix(chr(10))}\n'''"


def _runtime_sources() -> dict[str, str]:
    package = Path(kneec_runtime.__file__).parent
    names = sorted(file.relative_to(package).as_posix() for file in package.rglob("*.py"))
    return {
        f"{package.name}/{name}": (package / name).read_text(encoding="utf-8")
        for name in names
        if not name.startswith("local/")
    }
