"""Downloads files from Kaggle datasets, models and kernel outputs into the user's cache."""

import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from kneec.base.cache import cache_folder
from kneec.base.errors import CheckError, suggest
from kneec.base.files import file_sha256
from kneec.base.writing import write_file
from kneec_runtime.plan import Mount, digest

if TYPE_CHECKING:
    from kneec.kaggle.connection import Kaggle


def fetch(mount: Mount, file: str, *, sha256: str | None = None) -> Path:
    """Returns the path of a cached copy of a file on Kaggle, downloading it first if needed.

    A cached copy with the hash `sha256` is returned without any request. Otherwise the file comes from the
    source's newest version, so the caller must check its hash. Do not write to the copy.
    """
    if cached := _cached(sha256, file):
        return cached
    # Imported only now: Kaggle's client takes longer to load than the cache does to answer.
    from kneec.kaggle import sources
    from kneec.kaggle.connection import Kaggle

    kaggle = Kaggle()
    name, source = sources.describe(kaggle, mount), sources.require_source(kaggle, mount)
    memo = cache_folder("versions") / digest(f"{name} {source.stamp} {file}")
    if source.version and memo.exists() and (cached := _cached(memo.read_text(encoding="ascii"), file)):
        return cached
    if file not in (files := sources.file_sizes(kaggle, mount, ())):
        raise CheckError(f"the {name} has no {file}", help=suggest(file, files))
    copy = _download(kaggle, mount, source.version, file)
    write_file(memo, copy.parent.name)
    return copy


def _cache_path(sha256: str, file: str) -> Path:
    """Returns a file's path in the cache. It keeps the file's name, as the extension may tell its format."""
    return cache_folder("files") / sha256 / PurePosixPath(file).name


def _cached(sha256: str | None, file: str) -> Path | None:
    if sha256 and (path := _cache_path(sha256, file)).is_file() and file_sha256(path) == sha256:
        return path
    return None


def _download(kaggle: "Kaggle", mount: Mount, version: int, file: str) -> Path:
    from kneec.kaggle import sources

    with tempfile.TemporaryDirectory(dir=cache_folder("partial")) as folder:
        draft = Path(folder, "download")
        address = kaggle.retrying(
            f"download {file} from {mount}",
            lambda: sources.save_response(sources.open_file(kaggle, mount, version, file), draft, file),
        )
        # Kaggle serves some files zipped, under their own name plus `.zip`.
        if unquote(urlsplit(address).path).endswith(f"{PurePosixPath(file).name}.zip"):
            draft = _unzip(draft, file)
        home = _cache_path(file_sha256(draft), file)
        home.parent.mkdir(exist_ok=True)
        return draft.replace(home)


def _unzip(archive: Path, file: str) -> Path:
    inner = archive.with_name("unzipped")
    try:
        with zipfile.ZipFile(archive) as zipped:
            (only,) = zipped.namelist()
            with zipped.open(only) as source, inner.open("wb") as target:
                shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, ValueError):
        raise CheckError(f"Kaggle sent a damaged archive for {file}", help="run the command again") from None
    return inner
