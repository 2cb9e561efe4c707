"""Requests to Kaggle: which are repeated, and what their failures say."""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import requests

from kneec.base.errors import CheckError
from kneec.kaggle.account import SIGN_IN, Account, sign_in, with_timeouts
from kneec.kaggle.waiting import WAITS

Result = TypeVar("Result")
_PAGE_SIZE = 100
_LONGEST_REASON = 500
_SIGNING_IN = ("/IntrospectToken", "/GenerateAccessToken")
"""Their replies are never shown: they could quote a token that `redact` does not know."""


class _Failure(CheckError):
    @property
    def reason(self) -> str:
        return self.problems[0].message


class Refused(_Failure):
    """Kaggle said no, so nothing happened."""

    def __init__(self, reason: str, status: int = 200, help: str | None = None) -> None:
        super().__init__(reason, help=help)
        self.status = status

    @property
    def is_absent(self) -> bool:
        """Kaggle does not tell what is private from what does not exist."""
        return self.status in (403, 404)

    def advising(self, help: str) -> "Refused":
        """With that advice, unless it has some already."""
        return Refused(self.reason, self.status, self.problems[0].help or help)


class Unanswered(_Failure):
    """No usable reply came, so the request may or may not have taken effect."""


def message(kind: Any, **fields: Any) -> Any:
    """One of the client's request objects, which take no arguments."""
    request = kind()
    for name, value in fields.items():
        setattr(request, name, value)
    return request


def in_utc(time: datetime | None) -> datetime | None:
    """The client drops the zone from Kaggle's times."""
    return time and time.replace(tzinfo=time.tzinfo or UTC)


class Kaggle:
    """`what` completes "could not ...", and `method` is a dotted path in the official client."""

    def __init__(self) -> None:
        self._account = Account(None, None, ())
        self._account = self.retrying("sign in to Kaggle", sign_in)
        self.storage = with_timeouts(requests.Session())
        """For signed addresses, which must not be given the account's credentials."""

    @property
    def user(self) -> str:
        if self._account.name is None:
            raise CheckError("found no valid Kaggle credentials", help=SIGN_IN)
        return self._account.name

    def call(self, method: str, request: Any) -> Any:
        """Once, and raising what the client raises; for use inside `retrying`."""
        try:
            return attrgetter(method)(self._account.client)(request)
        except requests.HTTPError as error:
            if not (self._account.expires and _status(error) == 401):
                raise
        self._account = sign_in(renew=True)
        return attrgetter(method)(self._account.client)(request)

    def read(self, what: str, method: str, request: Any) -> Any:
        return self.retrying(what, partial(self.call, method, request))

    def find(self, what: str, method: str, request: Any) -> Any:
        """None for something that does not exist or is not shared with the account."""
        try:
            return self.read(what, method, request)
        except Refused as refusal:
            if refusal.is_absent:
                return None
            raise

    def state(self, what: str, method: str, request: Any) -> tuple[str, str]:
        """A reply's status in lower case, and its failure message if it has one."""

        def ask() -> tuple[str, str]:
            try:
                reply = self.call(method, request)
            except KeyError as state:
                # A state that is newer than the client.
                return str(state.args[0]).lower(), ""
            return reply.status.name.lower(), self.redact(getattr(reply, "failure_message", ""))

        return self.retrying(what, ask)

    def pages(self, what: str, method: str, request: Any) -> Iterator[Any]:
        request.page_size = _PAGE_SIZE
        seen = {"", None}
        while True:
            yield (page := self.read(what, method, request))
            if page.next_page_token in seen:
                return
            seen.add(page.next_page_token)
            request.page_token = page.next_page_token

    def send(self, what: str, method: str, request: Any) -> Any:
        """For a request that must not take effect twice. Only "too many requests" is tried again."""
        return self.retrying(what, partial(self.call, method, request), repeatable=False)

    def retrying(self, what: str, action: Callable[[], Result], *, repeatable: bool = True) -> Result:
        for attempt in itertools.count(1):
            try:
                return action()
            except (requests.RequestException, AttributeError, KeyError, TypeError, ValueError) as error:
                failure, asked = self._explain(what, error), _retry_after(error)
            may_pass = failure.status == 429 if isinstance(failure, Refused) else repeatable
            if not may_pass or attempt >= WAITS.attempts:
                break
            time.sleep(min(max(WAITS.first_delay * 2 ** (attempt - 1), asked), WAITS.longest_delay))
        # Raised out here so that it does not carry the client's exception, which may quote a credential.
        raise failure

    def redact(self, text: str) -> str:
        """Kaggle's words without the account's secrets or an address's signature."""
        for secret in self._account.secrets:
            text = text.replace(secret, "[hidden]")
        return re.sub(r"(https?://[^\s?]*)\?[^\s\"]+", r"\1?[hidden]", text)

    def _explain(self, what: str, error: Exception) -> Refused | Unanswered:
        if not isinstance(error, requests.HTTPError) or error.response is None:
            return Unanswered(f"could not {what}: {_cause(error)}", help="run the command again")
        status = _status(error)
        words = "" if error.response.url.endswith(_SIGNING_IN) else _reason(error.response)
        reason = " ".join(self.redact(words).split())[:_LONGEST_REASON]
        text = f"could not {what}: Kaggle answered {status}" + (f": {reason}" if reason else "")
        if status >= 500 or status == 408:
            return Unanswered(text, help="run the command again later")
        return Refused(text, status, {401: SIGN_IN, 429: "run the command again later"}.get(status))


def _body(response: requests.Response) -> dict[str, Any]:
    """Kaggle's errors are `{code, message}`, some of them inside `error` and some inside an HTTP 200."""
    try:
        body = response.json()
    except ValueError:
        return {}
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    return body if isinstance(body, dict) else {}


def _status(error: requests.HTTPError) -> int:
    assert error.response is not None
    status: int = error.response.status_code
    return status if status >= 400 else _body(error.response).get("code", status)


def _reason(response: requests.Response) -> str:
    is_page = response.text.lstrip().startswith("<")
    return str(_body(response).get("message") or (response.reason if is_page else response.text))


def _retry_after(error: Exception) -> float:
    response = getattr(error, "response", None)
    seconds = "" if response is None else response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0


def _cause(error: Exception) -> str:
    """In our own words: the library's quote signed addresses, headers and a proxy's password."""
    if isinstance(error, requests.Timeout):
        return f"no reply within {WAITS.timeout:g} seconds"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError):
        return "the connection failed"
    return f"the Kaggle client did not understand the exchange ({type(error).__name__})"
