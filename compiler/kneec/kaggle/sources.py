"""Looks up, lists and downloads the Kaggle datasets, models and kernel outputs that a kernel attaches."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import requests
from kagglesdk.datasets.types import dataset_api_service as datasets
from kagglesdk.models.types import model_api_service as models
from kagglesdk.models.types.model_enums import ModelFramework

from kneec.base.errors import CheckError, InputError, suggest
from kneec.kaggle import kernels
from kneec.kaggle.connection import Kaggle, in_utc, make_request
from kneec.kaggle.failures import RequestRefused
from kneec.kaggle.progress import note, transfer_progress
from kneec.kaggle.waiting import WAITS, polls
from kneec_runtime.plan import Mount

DATASETS, _MODELS = "datasets.dataset_api_client", "models.model_api_client"
_FRAMEWORKS = {f.name.removeprefix("MODEL_FRAMEWORK_").replace("_", "").lower(): f for f in ModelFramework}


@dataclass(frozen=True)
class SourceVersion:
    """The newest version of a dataset, model or kernel output, which is the one that a kernel is given."""

    version: int
    id: int = 0
    updated: datetime | None = None
    is_public: bool = False

    @property
    def stamp(self) -> str:
        """Identifies this version. It includes the id, since a source can be deleted and made again."""
        return f"{self.id}/{self.version}"


def reference(kaggle: Kaggle, mount: Mount) -> str:
    """Returns the source's OWNER/SLUG. The signed-in user is the owner if the mount names none."""
    return f"{mount.owner or kaggle.user}/{mount.slug}"


def describe(kaggle: Kaggle, mount: Mount) -> str:
    """Names the source for a message, as in "dataset OWNER/SLUG"."""
    return f"{mount.kind} {reference(kaggle, mount)}"


def _source_request(kind: Any, kaggle: Kaggle, mount: Mount, **fields: Any) -> Any:
    owner = mount.owner or kaggle.user
    if mount.kind == "dataset":
        return make_request(kind, owner_slug=owner, dataset_slug=mount.slug, **fields)
    model, framework, variation, version = mount.slug.split("/")
    if (known := _FRAMEWORKS.get(framework.lower().replace("-", "").replace("_", ""))) is None:
        raise InputError(f"unknown framework {framework!r} in {mount}", help=suggest(framework, _FRAMEWORKS))
    fields |= {"model_slug": model, "instance_slug": variation, "version_number": int(version)}
    return make_request(kind, owner_slug=owner, framework=known, **fields)


def find_source(kaggle: Kaggle, mount: Mount) -> SourceVersion | None:
    """Returns a source's newest version, or None if it does not exist or is not shared with the account."""
    what = f"look up the {describe(kaggle, mount)}"
    if mount.kind == "kernel":
        kernel = kernels.find_version(kaggle, reference(kaggle, mount))
        return SourceVersion(kernel.number, kernel.id, kernel.started) if kernel else None
    if mount.kind == "model":
        request = _source_request(models.ApiListModelInstanceVersionFilesRequest, kaggle, mount)
        listing = kaggle.find(what, f"{_MODELS}.list_model_instance_version_files", request)
        return None if listing is None else SourceVersion(request.version_number)
    reply = kaggle.find(
        what, f"{DATASETS}.get_dataset", _source_request(datasets.ApiGetDatasetRequest, kaggle, mount)
    )
    if reply is None:
        return None
    return SourceVersion(
        reply.current_version_number, reply.id, in_utc(reply.last_updated), not reply.is_private
    )


def require_source(kaggle: Kaggle, mount: Mount) -> SourceVersion:
    """Returns a source's newest version. Raises CheckError if it does not exist or is not shared."""
    if (source := find_source(kaggle, mount)) is None:
        help = "check its name in the catalog; if it is private, sign in with `kaggle auth login`"
        raise CheckError(
            f"the {describe(kaggle, mount)} does not exist, or is not shared with you", help=help
        )
    return source


def dataset_state(kaggle: Kaggle, mount: Mount) -> str | None:
    """Returns a dataset's processing state, such as `ready`.

    It is None for a missing or another user's one.
    """
    request = _source_request(datasets.ApiGetDatasetStatusRequest, kaggle, mount)
    try:
        return kaggle.state(
            f"get the status of the {describe(kaggle, mount)}", f"{DATASETS}.get_dataset_status", request
        )[0]
    except RequestRefused as refusal:
        if refusal.is_absent:
            return None
        raise


def await_dataset(kaggle: Kaggle, mount: Mount) -> None:
    """Waits while Kaggle processes a dataset.

    A kernel that is pushed in the meantime would not get the dataset's files.
    """
    name = reference(kaggle, mount)
    for turn in polls(WAITS.processing):
        state = dataset_state(kaggle, mount)
        if state in (None, "ready"):
            return
        if state in ("failed", "deleted"):
            help = f"run `kaggle datasets delete {name}`, then push again" if mount.upload else None
            raise CheckError(f"Kaggle reports the dataset {name} as {state}", help=help)
        if turn == 0:
            note(f"waiting for Kaggle to process {name}")
    raise CheckError(f"the dataset {name} is still not ready", help="run the command again later")


def file_sizes(kaggle: Kaggle, mount: Mount, wanted: Collection[str]) -> dict[str, int | None]:
    """Returns the size of each file in a source. In a kernel's output, sizes are None except for `wanted`."""
    what = f"list the {describe(kaggle, mount)}"
    if mount.kind == "kernel":
        addresses, _ = kernels.list_output(kaggle, reference(kaggle, mount))
        return {
            name: kaggle.retrying(what, partial(_remote_size, kaggle, address)) if name in wanted else None
            for name, address in addresses.items()
        }
    if mount.kind == "model":
        request = _source_request(models.ApiListModelInstanceVersionFilesRequest, kaggle, mount)
        pages = kaggle.pages(what, f"{_MODELS}.list_model_instance_version_files", request)
        return {file.name: file.size for page in pages for file in page.files}
    request = _source_request(datasets.ApiListDatasetFilesRequest, kaggle, mount)
    sizes: dict[str, int | None] = {}
    for page in kaggle.pages(what, f"{DATASETS}.list_dataset_files", request):
        if page.error_message:
            raise RequestRefused(f"could not {what}: {kaggle.redact(page.error_message)}")
        sizes |= {file.name: int(file.total_bytes) for file in page.dataset_files}
    return sizes


def open_file(kaggle: Kaggle, mount: Mount, version: int, file: str) -> requests.Response:
    """Starts a streamed download of one of a source's files. Call it inside `Kaggle.retrying`."""
    if mount.kind == "kernel":
        addresses, _ = kernels.list_output(kaggle, reference(kaggle, mount), version)
        if file not in addresses:
            raise RequestRefused(f"the {describe(kaggle, mount)} has no {file}", 404)
        return open_address(kaggle, addresses[file])
    if mount.kind == "model":
        method = f"{_MODELS}.download_model_instance_version"
        request = _source_request(models.ApiDownloadModelInstanceVersionRequest, kaggle, mount, path=file)
    else:
        method = f"{DATASETS}.download_dataset"
        fields = {"file_name": file, "dataset_version_number": version or None}
        request = _source_request(datasets.ApiDownloadDatasetRequest, kaggle, mount, **fields)
    response: requests.Response = kaggle.call(method, request)
    return response


def open_address(kaggle: Kaggle, address: str) -> requests.Response:
    """Starts a streamed download of a signed URL."""
    response = kaggle.storage.get(address, stream=True)
    response.raise_for_status()
    return response


def save_response(response: requests.Response, target: Path, name: str) -> str:
    """Writes a streamed download to `target`, and returns its final URL after redirects."""
    with (
        response,
        target.open("wb") as file,
        transfer_progress(f"downloading {name}", _stated_size(response)) as moved,
    ):
        for chunk in response.iter_content(2**20):
            moved(file.write(chunk))
    return response.url


def _stated_size(response: requests.Response) -> int | None:
    length = response.headers.get("Content-Length")
    return int(length) if length and "Content-Encoding" not in response.headers else None


def _remote_size(kaggle: Kaggle, address: str) -> int | None:
    with open_address(kaggle, address) as response:
        return _stated_size(response)
