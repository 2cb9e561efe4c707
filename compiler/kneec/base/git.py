"""Runs git, and reads files at a revision without checking it out."""

import errno
import os
import stat
import subprocess
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from kneec.base.errors import InputError
from kneec.base.files import DISK, TEXT_LIMIT

MAX_LINKS = 40
_SUBMODULE = 0o160000

TreeEntry = tuple[int, str]
"""A tree entry's mode and object id."""


def git(folder: Path, *arguments: str | Path, failure: str = "git failed", help: str | None = None) -> str:
    """Runs git in `folder` and returns its output. Raises InputError if git fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("reading a revision needs git, which is not on PATH") from None
    if done.returncode:
        raise InputError(f"{failure}\n{os.fsdecode(done.stderr)}".strip(), help=help)
    return os.fsdecode(done.stdout).removesuffix("\n")


def current_commit(folder: Path, files: Iterable[Path]) -> str | None:
    """Returns HEAD's hash, with `-dirty` added if any of `files` has changed.

    Returns None outside a repository.
    """
    try:
        commit = git(folder, "rev-parse", "HEAD")
        return f"{commit}-dirty" if git(folder, "status", "--porcelain", "--", *files) else commit
    except InputError:
        return None


class Repository(ExitStack):
    """The git repository that contains `path`. Close it to end its `git cat-file` process."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
        top = git(folder, "rev-parse", "--show-toplevel", failure=f"{folder} is not in a git repository")
        self.root = Path(top).resolve()

    def revision(self, name: str) -> "Revision":
        """Returns the revision with this name. Raises InputError if git does not know it."""
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        help = "check its spelling, or fetch it; a remote branch is named like origin/main"
        commit = git(self.root, *verify, failure=f"git has no revision {name!r}", help=help)
        return Revision(self, name, commit)

    def merge_base(self, name: str) -> "Revision":
        """Returns the merge base of HEAD and this branch, which is what a pull request is compared with."""
        failure = f"{name} and HEAD have no commit in common"
        help = "in a shallow clone, run `git fetch --unshallow`"
        commit = git(self.root, "merge-base", self.revision(name).commit, "HEAD", failure=failure, help=help)
        return Revision(self, name, commit)

    def paths(self, revision: "Revision") -> set[Path]:
        """Returns every file that is in the revision, is tracked now, or is untracked and not ignored."""
        listing = ("--cached", "--others", "--exclude-standard", f"--with-tree={revision.commit}")
        return {self.root / name for name in git(self.root, "ls-files", "-z", *listing).split("\0") if name}

    def tree(self, name: str) -> dict[str, TreeEntry]:
        """Returns the entries of a tree object, by file name."""
        lines = (line.partition("\t") for line in git(self.root, "ls-tree", "-z", name).split("\0") if line)
        return {file: (int(about.split()[0], 8), about.split()[2]) for about, _, file in lines}

    @cached_property
    def _batch(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        return self.enter_context(
            subprocess.Popen(["git", "cat-file", "--batch"], cwd=self.root, stdin=pipe, stdout=pipe)
        )

    def read_blob(self, name: str) -> bytes:
        """Returns up to `TEXT_LIMIT + 1` bytes of a blob."""
        requests, replies = self._batch.stdin, self._batch.stdout
        assert requests and replies
        requests.write(f"{name}\n".encode())
        requests.flush()
        header = replies.readline().split()
        if len(header) != 3:
            raise OSError(errno.EIO, f"git lacks object {name}; fetch it")
        size = int(header[2])
        data = replies.read(min(size, TEXT_LIMIT + 1))
        for left in range(size + 1 - len(data), 0, -TEXT_LIMIT):
            replies.read(min(left, TEXT_LIMIT))
        return data


class Revision:
    """Reads files as they would be with one commit checked out.

    Git has no history of a file outside the repository, so that is read from disk and listed in `outside`.
    """

    def __init__(self, repository: Repository, name: str, commit: str) -> None:
        self.repository = repository
        self.name = name
        self.commit = commit
        self.outside: list[Path] = []
        self._trees: dict[str, dict[str, TreeEntry]] = {}

    def label(self, path: Path) -> str:
        whole = path.parent.resolve() / path.name
        if not whole.is_relative_to(self.repository.root):
            return DISK.label(path)
        return f"{self.name}:{whole.relative_to(self.repository.root).as_posix()}"

    def read(self, path: Path) -> bytes:
        return self._visit(path, Revision._read)

    def entries(self, folder: Path) -> dict[str, bool]:
        try:
            return self._visit(folder, Revision._entries)
        except OSError:
            return {}

    def _read(self, path: Path, entry: TreeEntry | None) -> bytes:
        if entry is None:
            data = DISK.read(path)
            self.outside.append(path)
            return data
        if stat.S_ISDIR(entry[0]):
            raise _error(errno.EISDIR, path)
        return self.repository.read_blob(entry[1])

    def _entries(self, folder: Path, entry: TreeEntry | None) -> dict[str, bool]:
        if entry is None:
            return DISK.entries(folder)
        return {
            name: not stat.S_ISREG(mode) and (not stat.S_ISLNK(mode) or (folder / name).is_dir())
            for name, (mode, _) in self._tree(entry).items()
        }

    def _visit[Result](
        self, path: Path, action: "Callable[[Revision, Path, TreeEntry | None], Result]"
    ) -> Result:
        """Calls `action` with what `path` leads to: an entry of a commit, or None outside the repository."""
        # Walked a step at a time, because a link, and so a `..` after it, may differ from the disk's.
        # `git cat-file --follow-symlinks` cannot do this: it fails on a link whose target starts with `./`.
        steps, here, links = list(path.absolute().parts[::-1]), Path(), 0
        inside: dict[Path, TreeEntry] = {self.repository.root: (stat.S_IFDIR, f"{self.commit}^{{tree}}")}
        while steps:
            step = steps.pop()
            there = here.parent if step == ".." else here / step
            if there not in inside and there.parent in inside:
                inside[there] = self._entry(inside[there.parent], there)
            if there in inside and inside[there][0] == _SUBMODULE:
                return self._visit_submodule(there, inside[there][1], there.joinpath(*steps[::-1]), action)
            if (target := self._link(there, inside.get(there))) is None:
                here = there
            elif (links := links + 1) > MAX_LINKS:
                raise _error(errno.ELOOP, path)
            else:
                steps += target.parts[::-1]
        return action(self, here, inside.get(here))

    def _link(self, path: Path, entry: TreeEntry | None) -> Path | None:
        if entry is None:
            return path.readlink() if path.is_symlink() else None
        return Path(os.fsdecode(self.repository.read_blob(entry[1]))) if stat.S_ISLNK(entry[0]) else None

    def _tree(self, folder: TreeEntry) -> dict[str, TreeEntry]:
        mode, tree = folder
        if stat.S_ISDIR(mode) and tree not in self._trees:
            self._trees[tree] = self.repository.tree(tree)
        return self._trees.get(tree, {})

    def _entry(self, folder: TreeEntry, path: Path) -> TreeEntry:
        if path.name not in self._tree(folder):
            raise _error(errno.ENOENT, path)
        return self._tree(folder)[path.name]

    def _visit_submodule[Result](
        self,
        folder: Path,
        commit: str,
        path: Path,
        action: "Callable[[Revision, Path, TreeEntry | None], Result]",
    ) -> Result:
        if not Path(os.path.normpath(path)).is_relative_to(folder):
            return self._visit(Path(os.path.normpath(path)), action)
        if not (folder / ".git").exists():
            raise OSError(errno.EIO, "it is in a submodule; run `git submodule update --init`")
        with Repository(folder) as submodule:
            revision = Revision(submodule, self.name, commit)
            revision.outside = self.outside
            return revision._visit(path, action)


def _error(number: int, path: Path) -> OSError:
    return OSError(number, os.strerror(number), str(path))
