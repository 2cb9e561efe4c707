"""Kaggle's kernels: saving one, and asking after a version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kagglesdk.kernels.types import kernels_api_service as api

from kneec.kaggle.connection import Kaggle, Refused, Unanswered, in_utc, message
from kneec_runtime.plan import digest

_SERVICE = "kernels.kernels_api_client"
_KINDS = ("competition", "dataset", "kernel", "model")


@dataclass(frozen=True)
class Version:
    number: int
    id: int
    script: str
    sources: frozenset[str]
    """In lower case."""
    is_as_pushed: bool
    """Private, on a GPU and without internet; its page can change each of these."""
    image: str
    started: datetime | None


def declared_sources(metadata: dict[str, Any]) -> frozenset[str]:
    return frozenset(source.lower() for kind in _KINDS for source in metadata[f"{kind}_sources"])


def script_digest(script: str) -> str:
    """The same after Kaggle has stored the text, whatever it does to line ends."""
    return digest("\n".join(script.splitlines()))[:20]


def _about(kind: Any, kernel: str, version: int | None) -> Any:
    owner, slug = kernel.split("/")
    return message(kind, user_name=owner, kernel_slug=slug, version_label=f"v{version}" if version else None)


def find_version(kaggle: Kaggle, kernel: str, number: int | None = None) -> Version | None:
    """The newest, unless a number is given."""
    request = _about(api.ApiGetKernelRequest, kernel, number)
    reply = kaggle.find(f"look up the kernel {kernel}", f"{_SERVICE}.get_kernel", request)
    if reply is None or reply.metadata is None:
        return None
    about = reply.metadata
    return Version(
        number=number or about.current_version_number,
        id=about.id,
        script=reply.blob.source if reply.blob else "",
        sources=frozenset(name.lower() for kind in _KINDS for name in getattr(about, f"{kind}_data_sources")),
        is_as_pushed=about.is_private and about.enable_gpu and not about.enable_internet,
        image=about.docker_image,
        started=in_utc(about.last_run_time),
    )


def save_version(kaggle: Kaggle, script: str, metadata: dict[str, Any]) -> tuple[int, list[str]]:
    """Starts a run. Returns its version, and the sources that Kaggle left out of it."""
    same = ("language", "kernel_type", "is_private", "enable_gpu", "enable_tpu", "enable_internet")
    request = message(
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
        raise Refused(f"could not {what}: {kaggle.redact(reply.error) or 'no ' + ', '.join(missing)}")
    if not reply.version_number:
        raise Unanswered(f"could not {what}: Kaggle's reply names no version", help="run the command again")
    return reply.version_number, missing


def run_state(kaggle: Kaggle, kernel: str, version: int) -> tuple[str, str]:
    """Kaggle's word for the run in lower case, such as `queued`, and its reason if the run failed."""
    request = _about(api.ApiGetKernelSessionStatusRequest, kernel, version)
    return kaggle.state(f"ask after {kernel} v{version}", f"{_SERVICE}.get_kernel_session_status", request)


def list_output(kaggle: Kaggle, kernel: str, version: int | None = None) -> tuple[dict[str, str], str]:
    """The address of each output file, and the log."""
    request = _about(api.ApiListKernelSessionOutputRequest, kernel, version)
    pages = list(kaggle.pages(f"list {kernel}'s output", f"{_SERVICE}.list_kernel_session_output", request))
    return {file.file_name: file.url for page in pages for file in page.files}, kaggle.redact(pages[0].log)


def gpu_minutes_left(kaggle: Kaggle) -> tuple[float, datetime | None]:
    """With the time at which the week's quota is renewed."""
    request = api.ApiGetAcceleratorQuotaStatisticsRequest()
    reply = kaggle.read("read the GPU quota", f"{_SERVICE}.get_accelerator_quota_statistics", request)
    if (quota := reply.gpu_quota) is None:
        return float("inf"), None
    times = (quota.total_time_allowed, quota.time_used, quota.time_reserved)
    allowed, used, reserved = (time.total_seconds() / 60 if time else 0 for time in times)
    return max(allowed - used - reserved, 0), reply.quota_refresh_time
