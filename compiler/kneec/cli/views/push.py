"""The output of `kneec push --dry-run`, as text and as JSON."""

from rich import filesize

from kneec.base.errors import printable
from kneec.base.files import DISK
from kneec.base.portable import relative_path
from kneec.cli.options import echo_json
from kneec.cli.views.tables import console, table
from kneec.render.builds import Build
from kneec.render.kernel import KERNEL, UNKNOWN_OWNER
from kneec.render.summary import headline
from kneec.spec.verified import describe_status, status_json, verification_status
from kneec.workflows.push.contents import gpu_minutes, local_path, metadata, mounted_files


def echo_dry_run(build: Build, *, submit: bool) -> None:
    """Prints what a push would send, as JSON."""
    files = [
        {
            "kind": mount.kind,
            "source": str(mount),
            "file": name,
            "size": part.size,
            "sha256": part.sha256,
            "upload": str(local_path(build, part)) if mount.upload else None,
        }
        for mount in build.plan.mounts
        for name, part in mounted_files(build, mount).items()
    ]
    sent = {"metadata": metadata(build), "script_bytes": len(build.files[KERNEL])}
    about = {"name": build.plan.name, "plan": build.plan.sha256, "trial": build.plan.trial, "submit": submit}
    code = [{"file": file, "size": size} for file, size in _code_files(build).items()]
    about["verification"] = status_json(verification_status(build.spec.catalog, build.plan.families))
    echo_json({"format": 1, **about, **sent, "files": files, "code": code, "gpu_minutes": gpu_minutes(build)})


def print_dry_run(build: Build, *, submit: bool) -> None:
    """Prints the kernel's settings, and a table of the files that a push would attach."""
    plan, out = build.plan, console()
    kernel = metadata(build)["id"].replace(UNKNOWN_OWNER, "YOU")
    out.print("; ".join([f"{plan.name}: {headline(plan)}", *plan.warnings]), style="bold")
    lines = [
        f"kernel   {kernel}, {filesize.decimal(len(build.files[KERNEL]))}; private, no internet, "
        f"{printable(build.plan.accelerator.name)}",
        f"image    {metadata(build).get('docker_image', 'as Kaggle chooses')}",
        f"data     {plan.competition.slug}, {plan.task.split} studies",
        f"quota    up to {gpu_minutes(build):.1f} GPU minutes (estimated)",
        f"verified {describe_status(verification_status(build.spec.catalog, plan.families))}",
        f"submit   {'yes, if the receipt passes' if submit else 'no'}",
    ]
    files = table("source", "file", ">size", "uploaded from, unless Kaggle has it already")
    for mount in plan.mounts:
        for name, part in mounted_files(build, mount).items():
            size = "not locked" if part.size is None else filesize.decimal(part.size)
            origin = DISK.label(local_path(build, part)) if mount.upload else "-"
            kind = "private dataset" if mount.upload else mount.kind
            files.add_row(*map(printable, (f"{kind} {mount}", name, size, origin)))
    code_place = f"private dataset {plan.code_archive.mount}" if plan.code_archive else "the kernel's script"
    for file, length in _code_files(build).items():
        files.add_row(*map(printable, (code_place, "your code", filesize.decimal(length), file)))
    out.print(*map(printable, lines), "", files, sep="\n")


def _code_files(build: Build) -> dict[str, int]:
    sizes = build.spec.catalog.user_code.code_files(build.plan)
    return {relative_path(path): size for path, size in sizes.items()}
