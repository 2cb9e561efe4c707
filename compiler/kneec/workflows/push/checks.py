"""The checks that must pass before anything is sent. Each problem says how to fix it."""

from collections.abc import Iterator

from kneec.base.errors import CheckError, InputError, Problem, suggest
from kneec.base.files import DISK, file_sha256
from kneec.base.text import counted
from kneec.kaggle import kernels, sources
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.progress import note
from kneec.render.builds import Build
from kneec.render.kernel import SIGNATURE
from kneec.workflows.push.contents import gpu_minutes, local_path, lock_command, metadata, mounted_files
from kneec_runtime.plan import Mount


def check_sources(kaggle: Kaggle, build: Build) -> list[Mount]:
    """Checks every source of the build on Kaggle, and returns the datasets that still have to be uploaded.

    Raises CheckError with all the problems found.
    """
    problems: list[Problem] = []
    uploads = []
    for mount in build.plan.mounts:
        name, source = sources.describe(kaggle, mount), sources.find_source(kaggle, mount)
        is_own = (mount.owner or kaggle.user).lower() == kaggle.user
        if source:
            problems += listing_problems(kaggle, build, mount)
            if mount.upload:
                problems += _local_problems(build, mount, is_uploaded=True)
            if mount.upload and source.is_public:
                note(f"note: the {name} has been made public, so anyone can download its files")
        elif mount.upload and is_own:
            problems += _local_problems(build, mount, is_uploaded=False)
            uploads.append(mount)
        elif mount.upload:
            cause = f"the {name} is missing or not shared, and {kaggle.user} cannot upload to {mount.owner}"
            help = f"ask {mount.owner} to push and share it, or remove `owner` from {build.spec.catalog.path}"
            problems.append(Problem(cause, help=help))
        else:
            help = f"correct its name in {build.spec.catalog.path} and run {lock_command(build.spec)}"
            problems.append(Problem(f"the {name} does not exist, or {kaggle.user} may not see it", help=help))
    if problems:
        raise CheckError(*problems)
    return uploads


def listing_problems(kaggle: Kaggle, build: Build, mount: Mount) -> Iterator[Problem]:
    """Yields a problem for each needed file that the source on Kaggle lacks, or has with another size."""
    if mount.kind == "dataset":
        sources.await_dataset(kaggle, mount)
    wanted, name = mounted_files(build, mount), sources.describe(kaggle, mount)
    sizes = sources.file_sizes(kaggle, mount, wanted)
    redo = mount.upload and f"run `kaggle datasets delete {sources.reference(kaggle, mount)}`, and push again"
    relock = f"if the new version is what you want, run {lock_command(build.spec)}"
    for file, part in wanted.items():
        if file not in sizes:
            help = f"correct the catalog and run {lock_command(build.spec)}; {suggest(file, sizes)}"
            yield Problem(f"the {name} has no {file}", help=redo or help)
        elif sizes[file] not in (None, part.size):
            cause = f"{file} in the {name} has {sizes[file]:,} bytes, but was locked with {part.size:,}"
            yield Problem(cause, help=redo or relock)


def _local_problems(build: Build, mount: Mount, *, is_uploaded: bool) -> Iterator[Problem]:
    """Yields a problem for each local file of an upload that is missing or has changed since it was locked.

    Once the dataset is uploaded, a local file may be missing. A changed one is still an error, because it may
    be retrained weights that the user expects to run.
    """
    paths = {part: local_path(build, part) for part in mounted_files(build, mount).values()}
    if present := sum(path.is_file() for path in paths.values()):
        note(f"checking {counted(present, 'file')} for {mount.slug} against the lock")
    relock = f"or run {lock_command(build.spec)}"
    undo = "move it away to use the locked version that is already on Kaggle" if is_uploaded else "restore it"
    for part, path in paths.items():
        name = DISK.label(path)
        if not path.is_file():
            if not is_uploaded:
                yield Problem(f"{name} is missing", help=f"put it back, or correct the catalog, {relock}")
        elif file_sha256(path) != part.sha256:
            yield Problem(f"{name} has changed since it was locked", help=f"{undo}, {relock}")


def version_to_replace(kaggle: Kaggle, build: Build, *, force: bool) -> kernels.KernelVersion | None:
    """Returns the kernel's newest version, if any. Raises InputError if kneec did not write it.

    A push replaces the kernel's script and settings, and makes it private.
    """
    kernel = metadata(build)["id"]
    newest = kernels.find_own_version(kaggle, kernel)
    if newest and not force and not newest.script.startswith(SIGNATURE):
        raise InputError(
            f"will not overwrite the kernel {kernel}: kneec did not write it",
            help=f"set another `name` in {build.spec.path}, or pass --force",
        )
    return newest


def check_quota(kaggle: Kaggle, build: Build) -> None:
    """Raises CheckError if this week's GPU quota may not be enough for the run."""
    (left, renewal), needed = kernels.gpu_minutes_left(kaggle), gpu_minutes(build)
    if needed > left:
        when = f"on {renewal:%A %d %B at %H:%M} UTC" if renewal else "next week"
        fewer = "" if build.plan.task.kind == "submit" else ", or use fewer studies"
        raise CheckError(
            f"the run may take {needed:.1f} GPU minutes, and {left:.1f} are left of this week's quota",
            help=f"push again when it is renewed {when}{fewer}; `kaggle quota` shows what is left",
        )
