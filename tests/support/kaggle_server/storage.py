"""Signed addresses: downloads, and uploads that resume as Google Cloud Storage's do."""

import secrets
from dataclasses import dataclass
from urllib.parse import quote

from tests.support.kaggle_server.wire import Refusal, Reply

SIGNATURE = "made-up-signature-71c4"


@dataclass
class Blob:
    name: str
    size: int
    content: bytes = b""


class Storage:
    def __init__(self, address):
        self._address = address
        self._offered = {}
        self.blobs = {}
        """By token."""
        self.routes = {"StartBlobUpload": self._start, "Upload": self._upload, "Download": self._download}

    def offer(self, name, content):
        """An address to download it from."""
        path = f"/{secrets.token_hex(8)}/{quote(name)}"
        self._offered[path] = content
        return self._signed(path)

    def _signed(self, path):
        return f"http://{self._address}{path}?X-Goog-Signature={SIGNATURE}"

    def _download(self, request):
        return Reply(200, self._offered[request.path])

    def _start(self, request):
        if not request.user:
            raise Refusal(401, "Unauthenticated")
        token = secrets.token_hex(8)
        self.blobs[token] = Blob(request.fields["name"], request.fields["contentLength"])
        return {"token": token, "createUrl": self._signed(f"/{token}")}

    def _upload(self, request):
        if (blob := self.blobs.get(request.path[1:])) is None:
            raise Refusal(404, "the upload has expired")
        if request.body:
            start = int(request.headers.get("Content-Range", "bytes 0-").removeprefix("bytes ").split("-")[0])
            if start != len(blob.content):
                raise Refusal(400, f"the upload goes on at byte {len(blob.content)}")
            blob.content += request.body
        if len(blob.content) == blob.size:
            return Reply(200)
        return Reply(308, headers={"Range": f"bytes=0-{len(blob.content) - 1}"} if blob.content else {})
