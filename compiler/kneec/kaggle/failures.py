"""The errors for failed requests to Kaggle, and the messages that explain them."""

from collections.abc import Callable
from typing import Any

import requests

from kneec.base.errors import CheckError
from kneec.kaggle.account import SIGN_IN
from kneec.kaggle.waiting import WAITS

_LONGEST_REASON = 500
_SIGNING_IN = ("/IntrospectToken", "/GenerateAccessToken")
"""The sign-in endpoints. Their replies are never shown, as they could quote a token that is not yet known."""


class RequestFailure(CheckError):
    """A request to Kaggle that did not succeed."""

    @property
    def reason(self) -> str:
        return self.problems[0].message


class RequestRefused(RequestFailure):
    """Kaggle rejected the request. A push or submission may nevertheless exist, so check before saying so."""

    def __init__(self, reason: str, status: int = 200, help: str | None = None) -> None:
        super().__init__(reason, help=help)
        self.status = status

    @property
    def is_absent(self) -> bool:
        """Whether Kaggle said "not found". It gives the same answer for something that is private."""
        return self.status in (403, 404)

    def with_help(self, help: str) -> "RequestRefused":
        """Returns a copy of the error with this help text, unless it already has one."""
        return RequestRefused(self.reason, self.status, self.problems[0].help or help)


class RequestUnanswered(RequestFailure):
    """No usable reply came, so the request may or may not have taken effect."""


def explain_failure(
    what: str, error: Exception, redact: Callable[[str], str]
) -> RequestRefused | RequestUnanswered:
    """Turns an exception from Kaggle's client into a RequestFailure whose message holds no secret."""
    if not isinstance(error, requests.HTTPError) or error.response is None:
        return RequestUnanswered(f"could not {what}: {_cause(error)}", help="run the command again")
    status, is_sign_in = http_status(error), error.response.url.endswith(_SIGNING_IN)
    words = "" if is_sign_in else _reason(error.response)
    reason = " ".join(redact(words).split())[:_LONGEST_REASON]
    text = f"could not {what}: Kaggle answered {status}" + (f": {reason}" if reason else "")
    if status >= 500 or status == 408:
        return RequestUnanswered(text, help="run the command again later")
    if is_sign_in and status != 429:
        # Reported as 401, so that a refused sign-in is never taken for a missing kernel or dataset.
        return RequestRefused(f"{text} to the sign-in", 401, SIGN_IN)
    return RequestRefused(text, status, {401: SIGN_IN, 429: "run the command again later"}.get(status))


def _body(response: requests.Response) -> dict[str, Any]:
    """Returns the `{code, message}` of an error reply, which Kaggle sometimes nests inside `error`."""
    try:
        body = response.json()
    except ValueError:
        return {}
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    return body if isinstance(body, dict) else {}


def http_status(error: requests.HTTPError) -> int:
    """Returns the error's status code. Kaggle sometimes puts the real code in the body of an HTTP 200."""
    assert error.response is not None
    status: int = error.response.status_code
    return status if status >= 400 else _body(error.response).get("code", status)


def _reason(response: requests.Response) -> str:
    is_page = response.text.lstrip().startswith("<")
    return str(_body(response).get("message") or (response.reason if is_page else response.text))


def retry_after(error: Exception) -> float:
    """Returns the seconds that the reply's Retry-After header asks for, or 0."""
    response = getattr(error, "response", None)
    seconds = "" if response is None else response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0


def _cause(error: Exception) -> str:
    """Describes a connection error without its own text, which may quote a signed URL or a password."""
    if isinstance(error, requests.Timeout):
        return f"no reply within {WAITS.timeout:g} seconds"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError):
        return "the connection failed"
    return f"the Kaggle client did not understand the exchange ({type(error).__name__})"
