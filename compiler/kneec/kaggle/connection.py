"""Sends requests to Kaggle, and retries those that are safe to repeat."""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any

import requests

from kneec.base.errors import CheckError
from kneec.kaggle.account import SIGN_IN, Account, sign_in, with_timeouts
from kneec.kaggle.failures import RequestRefused, explain_failure, http_status, retry_after
from kneec.kaggle.waiting import WAITS

_PAGE_SIZE = 100


def make_request(kind: Any, **fields: Any) -> Any:
    """Creates a Kaggle client request and sets its fields, which its constructor does not take."""
    request = kind()
    for name, value in fields.items():
        setattr(request, name, value)
    return request


def in_utc(time: datetime | None) -> datetime | None:
    """Marks a time from Kaggle as UTC, because the client drops the time zone."""
    return time and time.replace(tzinfo=time.tzinfo or UTC)


class Kaggle:
    """A signed-in connection to Kaggle.

    In each method, `what` names the action for an error that begins "could not ...", and `method` is the
    dotted path of a method of the official client.
    """

    def __init__(self) -> None:
        self._account = Account(None, None, ())
        self._has_renewed = False
        self._account = self.retrying("sign in to Kaggle", sign_in)
        self.storage = with_timeouts(requests.Session())
        """A session without credentials, for signed upload and download URLs."""

    @property
    def user(self) -> str:
        return self.require_account()

    def require_account(self) -> str:
        """Returns the user name. Raises CheckError if there are no credentials."""
        if self._account.name is None:
            raise CheckError("found no valid Kaggle credentials", help=SIGN_IN)
        return self._account.name

    def call(self, method: str, request: Any) -> Any:
        """Makes one request, renewing the sign-in if needed.

        Use it inside `retrying`, which explains its errors.
        """
        if self._account.expires_soon:
            self._sign_in_again(renew=False)
        try:
            return attrgetter(method)(self._account.client)(request)
        except requests.HTTPError as error:
            if not self._may_have_expired(http_status(error)):
                raise
        self._sign_in_again(renew=True)
        self._has_renewed = True
        return attrgetter(method)(self._account.client)(request)

    def _may_have_expired(self, status: int) -> bool:
        """Whether this status may mean an expired token. Kaggle's 403 can mean that, or "not found"."""
        if self._account.token is None or status not in (401, 403):
            return False
        return status == 401 or not self._has_renewed or not self._account.is_active()

    def _sign_in_again(self, *, renew: bool) -> None:
        account = sign_in(renew=renew)
        if account.name != self._account.name:
            raise RequestRefused(
                f"the Kaggle sign-in of {self._account.name} is no longer valid", 401, SIGN_IN
            )
        self._account = replace(account, secrets=account.secrets + self._account.secrets)

    def read(self, what: str, method: str, request: Any) -> Any:
        """Makes a request that is safe to repeat, and retries it after a temporary failure."""
        return self.retrying(what, partial(self.call, method, request))

    def find(self, what: str, method: str, request: Any) -> Any:
        """Like `read`, but returns None if the item does not exist or is not shared with the account."""
        # Asked twice, because Kaggle sometimes answers 403 for a moment about something that exists.
        for _ in range(2):
            try:
                return self.read(what, method, request)
            except RequestRefused as refusal:
                if not refusal.is_absent:
                    raise
        return None

    def state(self, what: str, method: str, request: Any) -> tuple[str, str]:
        """Requests a status, and returns it in lower case with Kaggle's failure message, if any."""

        def ask() -> tuple[str, str]:
            try:
                reply = self.call(method, request)
            except KeyError as state:
                # A state that is newer than the client.
                return str(state.args[0]).lower(), ""
            return reply.status.name.lower(), self.redact(getattr(reply, "failure_message", ""))

        return self.retrying(what, ask)

    def pages(self, what: str, method: str, request: Any) -> Iterator[Any]:
        """Yields each page of a paginated listing."""
        request.page_size = _PAGE_SIZE
        seen = {"", None}
        while True:
            yield (page := self.read(what, method, request))
            if page.next_page_token in seen:
                return
            seen.add(page.next_page_token)
            request.page_token = page.next_page_token

    def send(self, what: str, method: str, request: Any) -> Any:
        """Makes a request that must not take effect twice. It is retried only after "too many requests"."""
        return self.retrying(what, partial(self.call, method, request), repeatable=False)

    def retrying[Result](self, what: str, action: Callable[[], Result], *, repeatable: bool = True) -> Result:
        """Calls `action`, retrying temporary failures with growing delays.

        Raises RequestFailure in the end.
        """
        for attempt in itertools.count(1):
            try:
                return action()
            except (requests.RequestException, KeyError, ValueError) as error:
                # The client raises the last two for a reply that is not JSON or names an unknown state.
                failure, asked = explain_failure(what, error, self.redact), retry_after(error)
            may_retry = failure.status == 429 if isinstance(failure, RequestRefused) else repeatable
            if not may_retry or attempt >= WAITS.attempts:
                break
            time.sleep(min(max(WAITS.first_delay * 2 ** (attempt - 1), asked), WAITS.longest_delay))
        # Raised out here so that it does not carry the client's exception, which may quote a credential.
        raise failure

    def redact(self, text: str) -> str:
        """Returns the text with the account's secrets and the signatures of URLs hidden."""
        for secret in self._account.secrets:
            text = text.replace(secret, "[hidden]")
        return re.sub(r"(https?://[^\s?]*)\?[^\s\"]+", r"\1?[hidden]", text)
