"""Keeps the tests, and the processes that they start, away from kaggle.com and from any real account.

With `KAGGLE_API_ENVIRONMENT=LOCALHOST` the client addresses only `http://localhost`, and sends that through
`HTTP_PROXY`. The proxy is the test's stand-in if it has one, and otherwise a server that refuses everything.
HTTPS is left alone, so that models can still be downloaded from Hugging Face.
"""

import os
import site
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

REFUSAL = "this test has no Kaggle stand-in; use the `server` fixture"
_PROXY_OVERRIDES = ("http_proxy", "NO_PROXY", "no_proxy")
_USER_FOLDERS = ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "NETRC")


def install():
    """Guards this process until the returned stack is closed."""
    stack = ExitStack()
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True))
    refuser = stack.enter_context(HTTPServer(("127.0.0.1", 0), _Refuser))
    threading.Thread(target=refuser.serve_forever, daemon=True).start()
    stack.callback(refuser.shutdown)
    defaults = {"HOME": home, "USERPROFILE": home, "HTTP_PROXY": f"http://127.0.0.1:{refuser.server_port}"}
    environment = guarded(without_account(os.environ) | defaults, defaults)
    stack.enter_context(mock.patch.dict(os.environ, environment, clear=True))
    start_process = subprocess.Popen.__init__

    def start_guarded_process(self, *arguments, env=None, **options):
        env = guarded(os.environ if env is None else env, defaults)
        start_process(self, *arguments, env=env, **options)

    stack.enter_context(mock.patch.object(subprocess.Popen, "__init__", start_guarded_process))
    sys.addaudithook(_refuse_kaggle_hosts)
    return stack


def without_account(environment):
    """The developer's variables, less those that lead to credentials. Models and packages are still found."""
    cache = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kept = {k: v for k, v in environment.items() if not k.startswith("KAGGLE_") and k not in _USER_FOLDERS}
    return {"HF_HOME": str(cache / "huggingface"), "PYTHONUSERBASE": site.getuserbase(), **kept}


def guarded(environment, defaults):
    """The variables for a process. A test may choose its own home folder and its own stand-in."""
    kept = {name: value for name, value in environment.items() if name not in _PROXY_OVERRIDES}
    if not kept.get("HTTP_PROXY", "").startswith("http://127.0.0.1:"):
        kept.pop("HTTP_PROXY", None)
    return defaults | kept | {"KAGGLE_API_ENVIRONMENT": "LOCALHOST"}


def _refuse_kaggle_hosts(event, arguments):
    """A backstop for a test that changes the variables of its own process."""
    if event == "socket.getaddrinfo" and f".{arguments[0]}".lower().rstrip(".").endswith(".kaggle.com"):
        raise RuntimeError(f"the tests may not contact {arguments[0]}")


class _Refuser(BaseHTTPRequestHandler):
    def refuse(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(400)
        self.end_headers()
        self.wfile.write(REFUSAL.encode())

    do_GET = do_POST = do_PUT = refuse

    def log_message(self, *arguments):
        pass
