"""Where a workflow installs kneec from. Never a bare name, which anyone could register on an index."""

import json
import re
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from kneec.base.errors import InputError
from kneec.base.git import git

_PLAIN = re.compile(r"[\w.~/][\w.~/:@#=&%+ -]*")
_INSTALLABLE = re.compile(r"git\+\w+://\S+|\./.*|(https?://|[\w.-]+/).*\.(whl|zip|tar\.gz)(#\S*)?")
_SCP_FORM = re.compile(r"[\w.-]+@([\w.-]+):/?(.+)")


def checked_source(typed: str) -> str:
    """A URL without its credentials, or a path in the repository, in a form that pip installs."""
    try:
        source = _without_credentials(typed) if "://" in typed else typed
    except ValueError:
        source = ""
    if not (_PLAIN.fullmatch(source) and _INSTALLABLE.fullmatch(source)):
        raise InputError(
            "--install needs a git URL, an archive's URL or a path, in letters, digits and plain punctuation",
            help="write git+https://HOST/OWNER/kneec@TAG, or ./vendor/ and a wheel that you commit",
        )
    return source


def own_source() -> str | None:
    """Where this installation came from, if another machine could reach it."""
    record = distribution("kneec").read_text("direct_url.json")
    return source_of(record) if record else None


def source_of(direct_url_json: str) -> str | None:
    record = json.loads(direct_url_json)
    url, vcs = record["url"], record.get("vcs_info", {})
    commit = vcs.get("commit_id")
    if url.startswith("file:"):
        folder = Path(url2pathname(urlsplit(url).path))
        if not (folder / ".git").exists():
            return None
        url, commit = _origin(folder, commit or "HEAD")
        vcs = {"vcs": "git"}
    if vcs and (scp := _SCP_FORM.fullmatch(url)):
        url = f"https://{scp[1]}/{scp[2]}"
    elif url.startswith("ssh://"):  # A runner has no key.
        url = f"https://{urlsplit(url).hostname}{urlsplit(url).path}"
    if not url.startswith(("https://", "http://")):
        return None
    source = _without_credentials(url)
    if vcs:
        source = f"{vcs['vcs']}+{source}{f'@{commit}' if commit else ''}"
    if folder_inside := record.get("subdirectory"):
        source += f"#subdirectory={folder_inside}"
    return source if _PLAIN.fullmatch(source) else None


def _without_credentials(url: str) -> str:
    """A token may stand before the host or in the query."""
    parts = urlsplit(url)
    user = "git@" if parts.scheme.endswith("ssh") and parts.netloc.startswith("git@") else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()


def _origin(clone: Path, commit: str) -> tuple[str, str]:
    """The clone's remote, and the newest ancestor of `commit` that it is known to have. Blank if unknown."""
    url = pushed = ""
    with suppress(InputError):
        url = git(clone, "config", "--get", "remote.origin.url")
        pushed = git(clone, "merge-base", commit, "origin/HEAD")
    return url, pushed
