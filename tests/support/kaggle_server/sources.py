"""Datasets and models."""

import io
import itertools
import zipfile
from dataclasses import dataclass, field

from tests.support.kaggle_server.wire import Refusal, Reply, page, timestamp

_IDS = itertools.count(1000)
_ARCHIVES = (".zip", ".tar", ".gz")


@dataclass
class Source:
    owner: str
    is_private: bool
    shared_with: tuple = ()
    versions: list = field(default_factory=list)
    """Each is its files by name."""
    states: list = field(default_factory=lambda: ["READY"])
    """What the next looks at its status find. The last one stays."""
    id: int = field(default_factory=_IDS.__next__)
    updated: str = ""

    def add_version(self, files):
        self.versions.append(files)
        self.updated = timestamp()

    def admits(self, user):
        return not self.is_private or user in (self.owner, *self.shared_with)


def next_state(states):
    return states.pop(0) if len(states) > 1 else states[0]


def admitted(source, user):
    """Kaggle does not tell what is private from what does not exist."""
    if source is None or not source.admits(user):
        raise Refusal(403, "Permission 'get' was denied")
    return source


class Sources:
    def __init__(self, server):
        self._server = server
        self.datasets, self.models = {}, {}
        self.processing = ["BLOBS_RECEIVED", "READY"]
        """The states that a new dataset goes through."""
        self.zips_downloads = False
        self.routes = {
            "CreateDataset": self._create,
            "GetDataset": self._get,
            "GetDatasetStatus": self._status,
            "ListDatasetFiles": self._list_dataset,
            "DownloadDataset": self._download_dataset,
            "ListModelInstanceVersionFiles": self._list_model,
            "DownloadModelInstanceVersion": self._download_model,
        }

    def add_dataset(self, reference, files, *, private=False, shared_with=()):
        """A new dataset, or a new version of one."""
        source = self.datasets.setdefault(reference, Source(reference.split("/")[0], private, shared_with))
        source.add_version(files)
        return source

    def add_model(self, reference, files, *, private=False, shared_with=()):
        """`reference` is `owner/model/framework/variation/version`."""
        self.models[reference] = Source(reference.split("/")[0], private, shared_with, [files])

    def _create(self, request):
        fields = request.fields
        reference = f"{fields['ownerSlug']}/{fields['slug']}"
        if fields["ownerSlug"] != request.user:
            raise Refusal(403, "Permission 'datasets.create' was denied")
        if not all(6 <= len(fields[key]) <= 50 for key in ("slug", "title")):
            return {"status": "Error", "error": "The slug and the title must have 6 to 50 characters"}
        if reference in self.datasets:
            return {"status": "Error", "error": f"The requested title {fields['title']} is already in use"}
        blobs = [self._server.storage.blobs.get(file["token"]) for file in fields["files"]]
        if any(blob is None or len(blob.content) != blob.size for blob in blobs):
            return {"status": "Error", "error": "A file's token is not valid"}
        # An archive is replaced by a folder of what it holds.
        files = {f"{b.name}/unpacked" if b.name.endswith(_ARCHIVES) else b.name: b.content for b in blobs}
        dataset = self.add_dataset(reference, files, private=fields.get("isPrivate", False))
        dataset.states = list(self.processing)
        return {"status": "Ok", "ref": reference}

    def _dataset(self, request):
        fields = request.fields
        reference = f"{fields['ownerSlug']}/{fields['datasetSlug']}".lower()
        return admitted(self.datasets.get(reference), request.user)

    def _get(self, request):
        dataset = self._dataset(request)
        about = {"id": dataset.id, "isPrivate": dataset.is_private, "lastUpdated": dataset.updated}
        return {**about, "currentVersionNumber": len(dataset.versions)}

    def _status(self, request):
        if (dataset := self._dataset(request)).owner != request.user:
            raise Refusal(404, "Not found")
        return {"status": next_state(dataset.states)}

    def _list_dataset(self, request):
        dataset = self._dataset(request)
        files = dataset.versions[-1] if dataset.states == ["READY"] else {}
        listed = [{"name": name, "totalBytes": len(content)} for name, content in files.items()]
        return page(request, listed, "datasetFiles", self._server.page_size)

    def _download_dataset(self, request):
        files = self._dataset(request).versions[request.fields.get("datasetVersionNumber", 0) - 1]
        return self._redirect(files, request.fields["fileName"])

    def _model_files(self, request):
        fields = request.fields
        framework = fields["framework"].removeprefix("MODEL_FRAMEWORK_").replace("_", "")
        steps = (fields["ownerSlug"], fields["modelSlug"], framework, fields["instanceSlug"])
        reference = f"{'/'.join(steps)}/{fields['versionNumber']}".lower()
        return admitted(self.models.get(reference), request.user).versions[0]

    def _list_model(self, request):
        listed = [
            {"name": name, "size": len(content)} for name, content in self._model_files(request).items()
        ]
        return page(request, listed, "files", self._server.page_size)

    def _download_model(self, request):
        return self._redirect(self._model_files(request), request.fields["path"])

    def _redirect(self, files, name):
        if name not in files:
            raise Refusal(404, "Not found")
        content = files[name]
        if self.zips_downloads:
            with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
                zipped.writestr(name.rpartition("/")[2], content)
            name, content = f"{name}.zip", archive.getvalue()
        return Reply(302, headers={"Location": self._server.storage.offer(name, content)})
