"""Renders the kernel script and its metadata."""

import base64
import json
import os
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import kneec_runtime
import kneec_templates
from kneec.base.errors import CheckError, printable
from kneec.render.summary import summary_lines
from kneec_runtime.plan import Plan, digest
from kneec_runtime.plan.code import WITHOUT_CONTENTS, code_archive

KERNEL, METADATA, PLAN = "kernel.py", "kernel-metadata.json", "plan.json"
KERNEL_LIMIT = 900_000
SIGNATURE = "# A Kaggle kernel written by kneec."
"""The first line of every kernel, by which kneec recognises one that any of its versions wrote."""
UNKNOWN_OWNER = "INSERT_OWNER_HERE"
_MAX_COMPRESSED_SHARE = 0.42
"""An upper bound on the size of the compressed runtime, as a share of its source files."""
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
    template, texts = environment.get_template(_TEMPLATE.name), _plan_texts(plan, plan.sha256)
    sources = {name: file.read_text(encoding="utf-8") for name, file in _runtime_files().items()}

    def script_with(runtime: dict[str, str], compressed_runtime: str = "") -> str:
        text = template.render(**texts, runtime=runtime, compressed_runtime=compressed_runtime)
        # Kaggle's client opens the script in the locale's encoding. Inside a literal the escapes are exact.
        return text.encode("ascii", "backslashreplace").decode()

    script = script_with(sources)
    if len(script) >= KERNEL_LIMIT:  # The runtime stays readable unless the plan needs its room.
        script = script_with({}, _compressed(sources))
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
    """Returns an upper bound on the bytes that the template and the compressed runtime add to a kernel."""
    source_bytes = sum(file.stat().st_size for file in _runtime_files().values())
    return _TEMPLATE.stat().st_size + int(_MAX_COMPRESSED_SHARE * source_bytes)


def plan_size_bound(plan: Plan) -> int:
    """Returns an upper bound on the bytes that a plan adds to its kernel."""
    return _size_bound(_plan_texts(plan, plan_hash=digest("")))  # Any hash has the same length.


def _size_bound(texts: dict[str, Any]) -> int:
    """Returns an upper bound on the rendered size of these texts.

    JSON escapes everything that the template does except single quotes, and the wide indent allows for the
    template's own punctuation.
    """
    dumped = json.dumps(texts, indent=24)
    return len(dumped) + dumped.count("'")


def _plan_texts(plan: Plan, plan_hash: str) -> dict[str, Any]:
    return {
        "summary": summary_lines(plan, plan_hash),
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


def _runtime_files() -> dict[str, Path]:
    """Returns the runtime's source files by their path in a kernel, which leaves out `local/`."""
    package = Path(kneec_runtime.__file__).parent
    files: dict[str, Path] = {}
    # Walked by hand, because `rglob` and a `relative_to` for each file take several times as long.
    for folder, subfolders, names in os.walk(package):
        path = Path(folder)
        left_out = ("__pycache__", "local") if path == package else ("__pycache__",)
        subfolders[:] = [name for name in subfolders if name not in left_out]
        prefix = path.relative_to(package.parent).as_posix()
        files |= {f"{prefix}/{name}": path / name for name in names if name.endswith(".py")}
    return dict(sorted(files.items()))


def _compressed(sources: dict[str, str]) -> str:
    return base64.encodebytes(zlib.compress(json.dumps(sources).encode())).decode()
