"""Kernels: their versions, runs and outputs, and the GPU quota."""

import json
import re
from concurrent.futures import Future
from dataclasses import dataclass, field

from tests.support.kaggle_server.machine import Run
from tests.support.kaggle_server.sources import Source, admitted, next_state
from tests.support.kaggle_server.wire import Refusal, page, timestamp

_KINDS = ("competition", "dataset", "kernel", "model")
_FOLDERS = {"dataset": "datasets", "kernel": "notebooks", "model": "models"}


@dataclass
class Version:
    settings: dict
    """The push's request, with Kaggle's defaults and without the sources that were left out."""
    mounted: dict = field(default_factory=dict)
    states: list = field(default_factory=lambda: [None])
    """What the next looks at it find. None is for the run to decide."""
    run: Future | None = None
    started: str = field(default_factory=timestamp)

    @property
    def result(self):
        """Only once a look at its status has found it ended."""
        return self.run.result() if self.states == ["ENDED"] else None


class Kernels:
    def __init__(self, server):
        self._server = server
        self.kernels = {}
        self.waiting = ["QUEUED"]
        """The states that a new version shows before it runs."""
        self.is_paused = False
        """While set, no run starts."""
        self.live_log = ""
        """What a run that has not ended shows as its log."""
        self.hides_output = False
        """While set, a kernel lists no output as long as any of its versions has not ended."""
        self.edit = lambda run: run
        """Changes what a run left, before anyone sees it."""
        self.unmountable = set()
        """Sources that a push leaves out although they exist."""
        self.used_seconds, self.allowed_seconds = 0, 30 * 3600
        self.routes = {
            "SaveKernel": self._save,
            "GetKernel": self._get,
            "ListKernels": self._list,
            "GetKernelSessionStatus": self._status,
            "ListKernelSessionOutput": self._output,
            "GetAcceleratorQuotaStatistics": self._quota,
        }

    @property
    def versions(self):
        return [version for kernel in self.kernels.values() for version in kernel.versions]

    def add_kernel(self, reference, files, *, script="", private=False, shared_with=()):
        """A finished version with those output files."""
        (run := Future()).set_result(Run(files))
        kernel = self.kernels.setdefault(reference, Source(reference.split("/")[0], private, shared_with))
        kernel.add_version(Version({"text": script}, states=["ENDED"], run=run))

    def mount(self, settings):
        """The files of a version's sources, by their paths in the input folder: always the newest."""
        mounted = {}
        for kind, folder in _FOLDERS.items():
            for reference in settings[f"{kind}DataSources"]:
                source = self._source(kind, reference)
                newest = source.versions[-1] if source and source.states == ["READY"] else {}
                files = newest.result.files if isinstance(newest, Version) else newest
                mounted |= {f"{folder}/{reference.lower()}/{name}": files[name] for name in files}
        return mounted

    def _source(self, kind, reference):
        sources = self._server.sources
        kinds = {"dataset": sources.datasets, "model": sources.models, "kernel": self.kernels}
        return kinds[kind].get(reference.lower())

    def _can_mount(self, kind, reference, user):
        if reference in self.unmountable:
            return False
        if kind == "competition":
            return reference == self._server.data.competition.slug
        return bool((source := self._source(kind, reference)) and source.admits(user))

    def _save(self, request):
        settings = {"enableInternet": True, "isPrivate": False, "enableGpu": False, **request.fields}
        owner, title = settings["slug"].partition("/")[0], settings["newTitle"]
        if owner != request.user:
            raise Refusal(403, "Permission 'kernels.update' was denied")
        if len(settings["text"].encode()) >= 1_000_000:
            raise Refusal(400, "The kernel source must be less than 1 megabytes in size")
        if len(title) > 50:
            raise Refusal(500, "Internal error")
        if sum(version.result is None for version in self.versions) >= 2:
            return {"error": "Maximum batch GPU session count of 2 reached."}
        invalid = {}
        for kind in _KINDS:
            asked = settings.get(f"{kind}DataSources", [])
            kept = settings[f"{kind}DataSources"] = [s for s in asked if self._can_mount(kind, s, owner)]
            invalid[f"invalid{kind.title()}Sources"] = [source for source in asked if source not in kept]
        # The slug follows the title, whatever the request calls it.
        reference = f"{owner}/{re.sub('[^a-z0-9]+', '-', title.lower())}"
        kernel = self.kernels.setdefault(reference, Source(owner, settings["isPrivate"]))
        kernel.add_version(Version(settings, self.mount(settings), [*self.waiting, None]))
        return {"ref": reference, "versionNumber": len(kernel.versions), "kernelId": kernel.id, **invalid}

    def find(self, user, reference, number=None):
        kernel = admitted(self.kernels.get(reference.lower()), user)
        if number and number > len(kernel.versions):
            raise Refusal(404, "Not found")
        return kernel, kernel.versions[(number or 0) - 1]

    def _asked_for(self, request):
        fields = request.fields
        if not re.fullmatch(r"v\d+", label := fields.get("versionLabel", "v0")):
            raise Refusal(404, "Not found")
        return self.find(request.user, f"{fields['userName']}/{fields['kernelSlug']}", int(label[1:]))

    def _get(self, request):
        kernel, version = self._asked_for(request)
        about = {key: value for key, value in version.settings.items() if key != "text"}
        about |= {
            "id": kernel.id,
            "currentVersionNumber": len(kernel.versions),
            "lastRunTime": version.started,
        }
        return {"metadata": about, "blob": {"source": version.settings["text"].replace("\n", "\r\n")}}

    def _list(self, request):
        own = (reference for reference, kernel in self.kernels.items() if kernel.owner == request.user)
        listed = [{"ref": reference} for reference in own if request.fields.get("search", "") in reference]
        return page(request, listed, "kernels", self._server.page_size)

    def _status(self, request):
        _, version = self._asked_for(request)
        if (state := next_state(version.states)) not in (None, "ENDED"):
            return {"status": state}
        if version.run is None and not self.is_paused:
            data, settings = self._server.data, version.settings
            studies = data.visible if settings["competitionDataSources"] else None
            version.run = self._server.machine.start(settings["text"], version.mounted, studies, self.edit)
        if not (version.run and version.run.done()):
            return {"status": "RUNNING"}
        if version.result is None:
            version.states = ["ENDED"]
            self.used_seconds += version.result.seconds
        return {"status": version.result.state, "failureMessage": version.result.reason}

    def _output(self, request):
        kernel, version = self._asked_for(request)
        run = version.result or Run({}, self.live_log)
        if self.hides_output and any(other.result is None for other in kernel.versions):
            run = Run({})
        offer = self._server.storage.offer
        listed = [{"fileName": name, "url": offer(name, content)} for name, content in run.files.items()]
        events = [{"stream_name": "stdout", "data": line} for line in run.log.splitlines(keepends=True)]
        return {**page(request, listed, "files", self._server.page_size), "log": json.dumps(events)}

    def _quota(self, request):
        quota = {"timeUsed": f"{self.used_seconds:.0f}s", "totalTimeAllowed": f"{self.allowed_seconds}s"}
        return {"gpuQuota": quota, "quotaRefreshTime": "2030-01-05T00:00:00Z"}
