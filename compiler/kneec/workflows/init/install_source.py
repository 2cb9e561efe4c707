"""Chooses the URL or path from which a project's GitHub workflow installs kneec.

It is never a bare package name, because anyone could register that name on an index.
"""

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
    """Returns the `--install` value without credentials. Raises InputError if pip could not install it."""
    try:
        source = _without_credentials(typed) if "://" in typed else typed
    except ValueError:
        source = ""
    if not (_PLAIN.fullmatch(source) and _INSTALLABLE.fullmatch(source)):
        raise InputError(
            "--install needs a git URL, an archive's URL or a path, in letters, digits and plain punctuation",
            help="write git+https://HOST/OWNER/kneec@TAG, or commit a wheel and write its path, "
            "such as ./vendor/NAME.whl",
        )
    return source


def own_source() -> str | None:
    """Returns the URL that this kneec was installed from, or None if another machine could not reach it."""
    record = distribution("kneec").read_text("direct_url.json")
    return source_of(record) if record else None


def source_of(direct_url_json: str) -> str | None:
    """Converts pip's `direct_url.json` record into an installable URL.

    Returns None if the record names only a local path.
    """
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
    """Returns the URL without its user information and its query, either of which may hold a token."""
    parts = urlsplit(url)
    user = "git@" if parts.scheme.endswith("ssh") and parts.netloc.startswith("git@") else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()


def _origin(clone: Path, commit: str) -> tuple[str, str]:
    """Returns a clone's remote URL, and the newest ancestor of `commit` that the remote has.

    Returns empty strings if they cannot be found.
    """
    url = pushed = ""
    with suppress(InputError):
        url = git(clone, "config", "--get", "remote.origin.url")
        pushed = git(clone, "merge-base", commit, "origin/HEAD")
    return url, pushed
