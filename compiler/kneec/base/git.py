"""Reads files as a git revision has them, with no checkout."""

import errno
import os
import stat
import subprocess
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from kneec.base.errors import InputError
from kneec.base.files import DISK, TEXT_LIMIT

MOST_LINKS = 40
_SUBMODULE = 0o160000

Entry = tuple[int, str]
"""A tree entry's mode and object id."""


class Repository(ExitStack):
    """The repository that holds `path`. Closing it ends its one `git cat-file` process."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.root = next(folder for folder in (path, *path.parents) if folder.is_dir())
        top = self._git("rev-parse", "--show-toplevel", failure=f"{self.root} is not in a git repository")
        self.root = Path(top.removesuffix("\n")).resolve()

    def revision(self, name: str) -> "Revision":
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        help = "check its spelling, or fetch it; a remote branch is named like origin/main"
        commit = self._git(*verify, failure=f"git has no revision {name!r}", help=help)
        return Revision(self, name, commit.strip())

    def merge_base(self, name: str) -> "Revision":
        """Where HEAD left that branch, which is what a pull request is compared with."""
        failure = f"{name} and HEAD have no commit in common"
        help = "in a shallow clone, run `git fetch --unshallow`"
        commit = self._git("merge-base", self.revision(name).commit, "HEAD", failure=failure, help=help)
        return Revision(self, name, commit.strip())

    def working_files(self) -> list[Path]:
        """Those that are tracked, or could be."""
        return self._paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def files_at(self, revision: "Revision") -> list[Path]:
        return self._paths("ls-tree", "-z", "-r", "--name-only", revision.commit)

    def _paths(self, *command: str) -> list[Path]:
        listed = self._git(*command, failure="git cannot list the repository's files")
        return [self.root / name for name in listed.split("\0") if name]

    def _git(self, *command: str, failure: str, help: str | None = None) -> str:
        try:
            done = subprocess.run(["git", *command], cwd=self.root, capture_output=True, check=False)
        except FileNotFoundError:
            raise InputError("reading a revision needs git, which is not on PATH") from None
        if done.returncode:
            raise InputError(f"{failure}\n{os.fsdecode(done.stderr)}".strip(), help=help)
        return os.fsdecode(done.stdout)

    @cached_property
    def _batch(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        return self.enter_context(
            subprocess.Popen(["git", "cat-file", "--batch"], cwd=self.root, stdin=pipe, stdout=pipe)
        )

    def read_object(self, name: str) -> bytes:
        """At most `TEXT_LIMIT + 1` bytes of a file; all of a tree."""
        requests, replies = self._batch.stdin, self._batch.stdout
        assert requests and replies
        requests.write(f"{name}\n".encode())
        requests.flush()
        header = replies.readline().split()
        if len(header) != 3:
            raise OSError(errno.EIO, f"git lacks object {name}; fetch it")
        size = int(header[2])
        data = replies.read(min(size, TEXT_LIMIT + 1) if header[1] == b"blob" else size)
        for left in range(size + 1 - len(data), 0, -TEXT_LIMIT):
            replies.read(min(left, TEXT_LIMIT))
        return data


class Revision:
    """`Files` as they would be with this commit checked out. What lies outside the repository is on disk."""

    def __init__(self, repository: Repository, name: str, commit: str) -> None:
        self.repository = repository
        self.name = name
        self.commit = commit
        self._trees: dict[str, dict[str, Entry]] = {}

    def label(self, path: Path) -> str:
        whole = path.parent.resolve() / path.name
        if not whole.is_relative_to(self.repository.root):
            return DISK.label(path)
        return f"{self.name}:{whole.relative_to(self.repository.root).as_posix()}"

    def read(self, path: Path) -> bytes:
        # Walked a step at a time, because a link, and so a `..` after it, may differ from the disk's.
        steps, here, links = list(path.absolute().parts[::-1]), Path(), 0
        inside: dict[Path, Entry] = {self.repository.root: (stat.S_IFDIR, f"{self.commit}^{{tree}}")}
        while steps:
            step = steps.pop()
            there = here.parent if step == ".." else here / step
            if there not in inside and there.parent in inside:
                inside[there] = self._entry(inside[there.parent], there)
            if there in inside and inside[there][0] == _SUBMODULE:
                return self._read_submodule(there, inside[there][1], there.joinpath(*steps[::-1]))
            if (target := self._link(there, inside.get(there))) is None:
                here = there
            elif (links := links + 1) > MOST_LINKS:
                raise _error(errno.ELOOP, path)
            else:
                steps += target.parts[::-1]
        if here not in inside:
            return DISK.read(here)
        if stat.S_ISDIR(inside[here][0]):
            raise _error(errno.EISDIR, path)
        return self.repository.read_object(inside[here][1])

    def _link(self, path: Path, entry: Entry | None) -> Path | None:
        if entry is None:
            return path.readlink() if path.is_symlink() else None
        return Path(os.fsdecode(self.repository.read_object(entry[1]))) if stat.S_ISLNK(entry[0]) else None

    def _entry(self, folder: Entry, path: Path) -> Entry:
        mode, tree = folder
        if stat.S_ISDIR(mode) and tree not in self._trees:
            self._trees[tree] = _tree_entries(self.repository.read_object(tree), len(self.commit) // 2)
        if path.name not in self._trees.get(tree, ()):
            raise _error(errno.ENOENT, path)
        return self._trees[tree][path.name]

    def _read_submodule(self, folder: Path, commit: str, path: Path) -> bytes:
        if not Path(os.path.normpath(path)).is_relative_to(folder):
            return self.read(Path(os.path.normpath(path)))
        if not (folder / ".git").exists():
            raise OSError(errno.EIO, "it is in a submodule; run `git submodule update --init`")
        with Repository(folder) as submodule:
            return Revision(submodule, self.name, commit).read(path)


def _error(number: int, path: Path) -> OSError:
    return OSError(number, os.strerror(number), str(path))


def _tree_entries(tree: bytes, id_size: int) -> dict[str, Entry]:
    """A tree is a run of `MODE NAME\\0`, each followed by a binary object id."""
    entries, start = {}, 0
    while start < len(tree):
        end = tree.index(b"\0", start) + 1
        mode, name = tree[start : end - 1].split(b" ", 1)
        entries[os.fsdecode(name)] = int(mode, 8), tree[end : end + id_size].hex()
        start = end + id_size
    return entries
