"""The HTTP side. The client knows only `http://localhost`, so it reaches this server as its proxy."""

import base64
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.kaggle_server.kernels import Kernels
from tests.support.kaggle_server.sources import Sources
from tests.support.kaggle_server.storage import Storage
from tests.support.kaggle_server.submissions import Submissions
from tests.support.kaggle_server.wire import (
    HANG_UP,
    SILENCE,
    Refusal,
    Reply,
    Request,
    error_reply,
    json_reply,
)

USER, KEY, TOKEN, REFRESH_TOKEN = (
    "test-account",
    "made-up-key-5f1c",
    "made-up-token-9b7e",
    "made-up-refresh-3d2a",
)
UNSET = (
    *("NO_PROXY", "no_proxy", "http_proxy", "https_proxy", "ALL_PROXY", "all_proxy"),
    *("KAGGLE_API_TOKEN", "KAGGLE_CONFIG_DIR", "KAGGLE_KERNEL_RUN_TYPE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"),
)
"""Variables that would lead the client past the server, or to a real account."""


class KaggleServer:
    """Serves inside a `with` block."""

    def __init__(self, data, machine, port=0):
        self._http = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._http.kaggle = self
        self.address = f"127.0.0.1:{self._http.server_port}"
        self.stopped = threading.Event()
        self.page_size = 2
        self.tokens = {TOKEN}
        self.requests, self.strays = [], []
        self._faults = defaultdict(list)
        self.data, self.machine = data, machine
        self.storage = Storage(self.address)
        self.sources, self.kernels, self.submissions = Sources(self), Kernels(self), Submissions(self)
        self._routes = {"IntrospectToken": self._introspect, "GenerateAccessToken": self._renew}
        for service in (self.storage, self.sources, self.kernels, self.submissions):
            self._routes |= service.routes

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopped.set()
        self._http.shutdown()
        self._http.server_close()

    def variables(self, home):
        """To be set, with those of `UNSET` removed. `home` is a scratch folder."""
        proxy = f"http://{self.address}"
        account = {"HOME": str(home), "KAGGLE_USERNAME": USER, "KAGGLE_KEY": KEY}
        return {"KAGGLE_API_ENVIRONMENT": "LOCALHOST", "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, **account}

    def inject(self, name, *faults):
        """The next requests of that name, or of any name for `*`, meet these in turn. None lets one pass."""
        self._faults[name] += faults

    def clear_faults(self):
        self._faults.clear()

    def received(self, name):
        return [request for request in self.requests if request.name == name]

    def handle(self, request):
        self.requests.append(request)
        waiting = self._faults[request.name] or self._faults["*"]
        fault = waiting.pop(0) if waiting else None
        return fault(request, lambda: self._act(request)) if fault else self._act(request)

    def _act(self, request):
        try:
            if request.name not in self._routes:
                raise Refusal(404, f"no method {request.name}")
            if request.name not in ("IntrospectToken", "GenerateAccessToken"):
                request.user = self._user(request.headers["Authorization"])
            reply = self._routes[request.name](request)
        except Refusal as refusal:
            return error_reply(*refusal.args)
        return reply if isinstance(reply, Reply) else json_reply(reply)

    def _user(self, authorization):
        basic = base64.b64encode(f"{USER}:{KEY}".encode()).decode()
        if authorization not in (None, f"Basic {basic}", *(f"Bearer {token}" for token in self.tokens)):
            raise Refusal(401, "Unauthenticated")
        return authorization and USER

    def _introspect(self, request):
        return {"active": True, "username": USER} if request.fields["token"] in self.tokens else {}

    def _renew(self, request):
        if request.fields["refreshToken"] != REFRESH_TOKEN:
            raise Refusal(401, "Unauthenticated")
        self.tokens.add(token := f"{TOKEN}-{len(self.requests)}")
        return {"token": token, "expiresIn": 12 * 3600}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def serve(self):
        kaggle, target = self.server.kaggle, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if target.netloc == "localhost" and self.command == "POST":
            reply = kaggle.handle(Request(target.path.rpartition("/")[2], target.path, self.headers, body))
        elif target.netloc == kaggle.address:
            name = "Upload" if self.command == "PUT" else "Download"
            reply = kaggle.handle(Request(name, target.path, self.headers, body))
        else:
            kaggle.strays.append(self.path)
            reply = error_reply(502, "this server forwards nothing")
        if reply is SILENCE:
            kaggle.stopped.wait()
        if reply is SILENCE or reply is HANG_UP:
            self.close_connection = True
            return
        self.send_response(reply.status)
        headers = {"Content-Length": len(reply.body), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)
        self.close_connection = headers["Content-Length"] > len(reply.body)

    do_GET = do_POST = do_PUT = do_CONNECT = serve

    def log_message(self, *arguments):
        pass
