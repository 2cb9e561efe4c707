"""Pushes Kaggle kernels, and reads the status and output of their versions."""

import json
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from kagglesdk.kernels.types import kernels_api_service as api
from kagglesdk.kernels.types.kernels_enums import KernelsListSortType, KernelsListViewType

from kneec.kaggle.connection import Kaggle, in_utc, make_request
from kneec.kaggle.failures import RequestRefused, RequestUnanswered
from kneec.kaggle.waiting import WAITS, polls
from kneec_runtime.plan import digest

_SERVICE = "kernels.kernels_api_client"
_KINDS = ("competition", "dataset", "kernel", "model")
ENDED_STATES = ("complete", "error", "cancel_acknowledged")


@dataclass(frozen=True)
class KernelVersion:
    """One version of a kernel, as Kaggle reports it."""

    number: int
    id: int
    script: str
    sources: frozenset[str]
    """The competition, datasets, kernels and models that are attached, in lower case."""
    is_as_pushed: bool
    """Whether it is still private, on a GPU and without internet. Its web page can change each of these."""
    image: str
    started: datetime | None


def declared_sources(metadata: dict[str, Any]) -> frozenset[str]:
    """Returns all sources that a kernel's metadata attaches, in lower case."""
    return frozenset(source.lower() for kind in _KINDS for source in metadata[f"{kind}_sources"])


def script_digest(script: str) -> str:
    """Returns a digest of a script that ignores line endings, which Kaggle may change."""
    return digest("\n".join(script.splitlines()))[:20]


def _kernel_request(kind: Any, kernel: str, version: int | None) -> Any:
    owner, slug = kernel.split("/")
    return make_request(
        kind, user_name=owner, kernel_slug=slug, version_label=f"v{version}" if version else None
    )


def find_version(kaggle: Kaggle, kernel: str, number: int | None = None) -> KernelVersion | None:
    """Returns the kernel's version with this number, by default the newest, or None if Kaggle shows none."""
    request = _kernel_request(api.ApiGetKernelRequest, kernel, number)
    reply = kaggle.find(f"look up the kernel {kernel}", f"{_SERVICE}.get_kernel", request)
    if reply is None or reply.metadata is None:
        return None
    about = reply.metadata
    return KernelVersion(
        number=number or about.current_version_number,
        id=about.id,
        script=reply.blob.source if reply.blob else "",
        sources=frozenset(name.lower() for kind in _KINDS for name in getattr(about, f"{kind}_data_sources")),
        is_as_pushed=about.is_private and about.enable_gpu and not about.enable_internet,
        image=about.docker_image,
        started=in_utc(about.last_run_time),
    )


def find_own_version(kaggle: Kaggle, kernel: str, number: int | None = None) -> KernelVersion | None:
    """Like `find_version`, but None only if nothing else on Kaggle shows that the version exists.

    Kaggle answers 403 both for a missing kernel and during a temporary fault. Mistaking the second for the
    first would overwrite the user's notebook, or push a build twice.
    """
    for _ in islice(polls(), WAITS.attempts):
        if version := find_version(kaggle, kernel, number):
            return version
        if not (find_run_state(kaggle, kernel, number) if number else _is_listed(kaggle, kernel)):
            return None
    raise RequestUnanswered(
        f"the kernel {kernel} exists, but Kaggle will not show it", help="run the command again"
    )


def _is_listed(kaggle: Kaggle, kernel: str) -> bool:
    """Whether the kernel appears in the list of the account's own kernels."""
    view = {"group": KernelsListViewType.PROFILE, "sort_by": KernelsListSortType.DATE_RUN}
    request = make_request(api.ApiListKernelsRequest, search=kernel.partition("/")[2], **view)
    pages = kaggle.pages("list your kernels", f"{_SERVICE}.list_kernels", request)
    try:
        return any(listed.ref.lower() == kernel for page in pages for listed in page.kernels)
    except RequestRefused as refusal:
        if refusal.status == 404:
            return False
        raise


def save_version(kaggle: Kaggle, script: str, metadata: dict[str, Any]) -> tuple[int, list[str]]:
    """Pushes a kernel, which starts its run. Returns the new version and the sources that Kaggle left out."""
    same = ("language", "kernel_type", "is_private", "enable_gpu", "enable_tpu", "enable_internet")
    request = make_request(
        api.ApiSaveKernelRequest,
        slug=metadata["id"],
        new_title=metadata["title"],
        text=script,
        machine_shape=metadata["machine_shape"],
        docker_image=metadata.get("docker_image"),
        **{key: metadata[key] for key in same},
        **{f"{kind}_data_sources": metadata[f"{kind}_sources"] for kind in _KINDS},
    )
    what = f"push {metadata['id']}"
    reply = kaggle.send(what, f"{_SERVICE}.save_kernel", request)
    missing = [name for kind in _KINDS for name in getattr(reply, f"invalid_{kind}_sources")]
    if reply.error or (missing and not reply.version_number):
        raise RequestRefused(f"could not {what}: {kaggle.redact(reply.error) or 'no ' + ', '.join(missing)}")
    if not reply.version_number:
        raise RequestUnanswered(
            f"could not {what}: Kaggle's reply names no version", help="run the command again"
        )
    return reply.version_number, missing


def run_state(kaggle: Kaggle, kernel: str, version: int) -> tuple[str, str]:
    """Returns the run's state in lower case, such as `queued`, and Kaggle's reason if the run failed."""
    request = _kernel_request(api.ApiGetKernelSessionStatusRequest, kernel, version)
    return kaggle.state(f"get the status of {kernel}", f"{_SERVICE}.get_kernel_session_status", request)


def find_run_state(kaggle: Kaggle, kernel: str, version: int) -> str | None:
    """Returns the run's state in lower case, or None if Kaggle knows no such run."""
    try:
        return run_state(kaggle, kernel, version)[0]
    except RequestRefused as refusal:
        if refusal.is_absent:
            return None
        raise


def is_active(kaggle: Kaggle, kernel: str, version: int) -> bool:
    """Whether the version is queued or running."""
    return find_run_state(kaggle, kernel, version) not in (None, *ENDED_STATES)


def list_output(kaggle: Kaggle, kernel: str, version: int | None = None) -> tuple[dict[str, str], str]:
    """Returns the download URL of each of a run's output files, and the run's log."""
    request = _kernel_request(api.ApiListKernelSessionOutputRequest, kernel, version)
    pages = list(kaggle.pages(f"list {kernel}'s output", f"{_SERVICE}.list_kernel_session_output", request))
    addresses = {file.file_name: file.url for page in pages for file in page.files}
    return addresses, kaggle.redact(_log_text(pages[0].log))


def _log_text(log: str) -> str:
    """Converts Kaggle's log, a JSON list of timed events, into plain text."""
    try:
        return "".join(event["data"] for event in json.loads(log))
    except (ValueError, TypeError, KeyError):
        return log


def gpu_minutes_left(kaggle: Kaggle) -> tuple[float, datetime | None]:
    """Returns the GPU minutes that are left in this week's quota, and the time at which it is renewed."""
    request = api.ApiGetAcceleratorQuotaStatisticsRequest()
    reply = kaggle.read("read the GPU quota", f"{_SERVICE}.get_accelerator_quota_statistics", request)
    if (quota := reply.gpu_quota) is None:
        return float("inf"), None
    times = (quota.total_time_allowed, quota.time_used, quota.time_reserved)
    allowed, used, reserved = (time.total_seconds() / 60 if time else 0 for time in times)
    return max(allowed - used - reserved, 0), reply.quota_refresh_time
