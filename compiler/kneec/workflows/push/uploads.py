"""Uploads local checkpoints, wheels and code to Kaggle as private datasets."""

import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import requests
from kagglesdk.blobs.types.blob_api_service import ApiBlobType, ApiStartBlobUploadRequest
from kagglesdk.datasets.types.dataset_api_service import ApiCreateDatasetRequest, ApiDatasetNewFile

from kneec.base.cache import cache_folder
from kneec.base.errors import CheckError
from kneec.base.files import DISK, file_sha256
from kneec.base.writing import write_file
from kneec.kaggle import sources
from kneec.kaggle.connection import Kaggle, make_request
from kneec.kaggle.failures import RequestRefused, RequestUnanswered
from kneec.kaggle.locks import exclusive_lock
from kneec.kaggle.progress import transfer_progress
from kneec.kaggle.waiting import WAITS, polls
from kneec.render.builds import Build
from kneec.workflows.push import checks
from kneec.workflows.push.contents import local_path, mounted_files
from kneec_runtime.plan import Mount, Part, digest

_INCOMPLETE = 308


def upload(kaggle: Kaggle, build: Build, mount: Mount) -> None:
    """Uploads a dataset, resuming an interrupted upload, and waits until it is ready with all its files."""
    name = sources.reference(kaggle, mount)
    tickets = cache_folder("uploads") / digest(name)
    with exclusive_lock(f"dataset {name}"):
        if sources.find_source(kaggle, mount) is None:
            tokens = [
                _upload_file(kaggle, local_path(build, part), part, tickets / digest(file))
                for file, part in mounted_files(build, mount).items()
            ]
            try:
                _create(kaggle, mount, tokens)
            except RequestRefused:
                # Kaggle may be refusing the tokens themselves.
                shutil.rmtree(tickets)
                raise
        shutil.rmtree(tickets, ignore_errors=True)
        if problems := list(checks.listing_problems(kaggle, build, mount)):
            raise CheckError(*problems)


def _create(kaggle: Kaggle, mount: Mount, tokens: list[str]) -> None:
    request = make_request(
        ApiCreateDatasetRequest,
        owner_slug=kaggle.user,
        slug=mount.slug,
        title=mount.slug,
        license_name="unknown",
        is_private=True,
        description="Files uploaded by kneec and named by their hashes. Do not add a version.",
        files=[make_request(ApiDatasetNewFile, token=token) for token in tokens],
    )
    what = f"create the {sources.describe(kaggle, mount)}"
    failure: CheckError = RequestUnanswered(
        f"Kaggle accepted the request to {what}, but does not list it yet"
    )
    try:
        reply = kaggle.send(what, f"{sources.DATASETS}.create_dataset", request)
        if reply.error or reply.status.lower() != "ok":
            failure = RequestRefused(f"could not {what}: {kaggle.redact(reply.error or reply.status)}")
    except (RequestRefused, RequestUnanswered) as error:
        failure = error
    # This request or an earlier one may have made the dataset despite an error. Its name is a hash of its
    # contents, so either will do.
    is_final = isinstance(failure, RequestRefused) and "already" not in str(failure)
    for _ in polls(0 if is_final else WAITS.listing_delay):
        if sources.find_source(kaggle, mount) and sources.dataset_state(kaggle, mount):
            return
    raise failure


def _upload_file(kaggle: Kaggle, path: Path, part: Part, ticket: Path) -> str:
    """Uploads one file and returns its token. The `ticket` file lets a later command resume the upload."""
    token = kaggle.retrying(f"upload {path}", partial(_continue_upload, kaggle, path, part, ticket))
    # Training may still be writing to it.
    if file_sha256(path) != part.sha256:
        ticket.unlink()
        raise CheckError(f"{path} changed while it was uploaded", help="run `kneec lock`, and push again")
    return token


def _continue_upload(kaggle: Kaggle, path: Path, part: Part, ticket: Path) -> str:
    size = path.stat().st_size
    kept = json.loads(ticket.read_bytes()) if ticket.exists() else None
    if not kept or (done := _bytes_received(kaggle, kept["address"], size)) is None:
        request = make_request(
            ApiStartBlobUploadRequest, type=ApiBlobType.DATASET, name=part.mounted_file, content_length=size
        )
        reply = kaggle.call("blobs.blob_api_client.start_blob_upload", request)
        kept, done = {"format": 1, "address": reply.create_url, "token": reply.token}, 0
        write_file(ticket, json.dumps(kept))
    if done < size:
        with path.open("rb") as file, transfer_progress(f"uploading {DISK.label(path)}", size, done) as moved:
            file.seek(done)
            headers = {"Content-Range": f"bytes {done}-{size - 1}/{size}"} if done else {}
            response = kaggle.storage.put(kept["address"], _Body(file, moved), headers=headers)
        response.raise_for_status()
        if response.status_code == _INCOMPLETE:
            raise requests.ConnectionError
    return str(kept["token"])


def _bytes_received(kaggle: Kaggle, address: str, size: int) -> int | None:
    """Asks Google Cloud Storage how many bytes of an upload it has.

    Returns None if the upload has expired.
    """
    response = kaggle.storage.put(address, headers={"Content-Range": f"bytes */{size}"})
    if response.status_code in (400, 403, 404, 410):
        return None
    response.raise_for_status()
    if response.status_code != _INCOMPLETE:
        return size
    return int(response.headers["Range"].rpartition("-")[2]) + 1 if "Range" in response.headers else 0


class _Body:
    """A request body that streams the rest of a file and reports its progress."""

    def __init__(self, file: BinaryIO, moved: Callable[[int], None]) -> None:
        self._file, self._moved = file, moved
        self._length = os.fstat(file.fileno()).st_size - file.tell()

    def __len__(self) -> int:
        return self._length

    def read(self, size: int = -1) -> bytes:
        chunk = self._file.read(size)
        self._moved(len(chunk))
        return chunk
