"""Signs in to Kaggle as the `kaggle` command would, but without printing and with timeouts."""

import base64
import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import kagglesdk.kaggle_client
import requests
from kagglesdk.kaggle_env import get_access_token_from_env
from kagglesdk.kaggle_http_client import KaggleHttpClient
from kagglesdk.security.types.oauth_service import IntrospectTokenRequest

from kneec.kaggle.waiting import WAITS

SIGN_IN = "run `kaggle auth login`, or set KAGGLE_API_TOKEN to a token from kaggle.com/settings/api"
_RENEWAL_MARGIN = timedelta(minutes=10)


class _Timeouts(requests.adapters.HTTPAdapter):
    """A transport adapter that gives every request a timeout."""

    def send(self, request: requests.PreparedRequest, *args: Any, **settings: Any) -> requests.Response:
        return super().send(request, *args, **{**settings, "timeout": WAITS.timeout})


def with_timeouts(session: requests.Session) -> requests.Session:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Timeouts())
    return session


class _HttpClient(KaggleHttpClient):  # type: ignore[misc]
    """Kaggle's HTTP client, with timeouts added to its session."""

    _session: requests.Session

    def _init_session(self) -> None:
        if not self._session:
            super()._init_session()
            with_timeouts(self._session)


@dataclass(frozen=True)
class Account:
    """A Kaggle account with its API client, and the secrets that must be kept out of messages."""

    name: str | None
    """The user name. It is None without credentials, in which case only public downloads work."""
    client: Any = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    token: str | None = field(default=None, repr=False)
    """The access token. It is None for an account that signs in with an API key, which does not expire."""
    expiry: datetime | None = None
    """When the token expires, if it came from `kaggle auth login`."""

    @property
    def expires_soon(self) -> bool:
        return _is_near(self.expiry)

    def is_active(self) -> bool:
        """Asks Kaggle whether it still accepts the access token."""
        request = IntrospectTokenRequest()
        request.token = self.token
        try:
            return bool(self.client.security.oauth_client.introspect_token(request).active)
        except requests.HTTPError:
            return False


def sign_in(*, renew: bool = False) -> Account:
    """Finds the user's credentials. A `kaggle auth login` token is renewed on request or near its expiry."""
    # The client has no setting for a timeout, and signing in makes requests through clients of its own.
    kagglesdk.kaggle_client.KaggleHttpClient = _HttpClient
    expiry = None
    with _quietly():
        # Imported here because the import itself signs in and prints.
        from kaggle.api.kaggle_api_extended import KaggleApi

        api = KaggleApi()
        api.args = [argument for argument in api.args if argument != "--verbose"]
        without_token = api.build_kaggle_client()
        try:
            api.authenticate()
        except SystemExit:
            api.config_values = {}
        if api.config_values.get("auth_method") == "OAUTH":
            saved = kagglesdk.KaggleCredentials.load(without_token)
            # The client itself renews a token only 30 minutes after it has expired.
            if renew or _is_near(saved._access_token_expiration):
                saved.refresh_access_token()
            api.config_values["token"], expiry = saved.get_access_token(), saved._access_token_expiration
    name, key, token = (api.config_values.get(setting) for setting in ("username", "key", "token"))
    basic = key and base64.b64encode(f"{name}:{key}".encode()).decode()
    client = api.build_kaggle_client_with_params(api.args, name, key, token)
    # The client sends a token from the environment even after Kaggle has called it invalid.
    secrets = tuple(str(secret) for secret in (basic, key, token, get_access_token_from_env()[0]) if secret)
    return Account(name and name.lower(), client, secrets, token, expiry)


def _is_near(expiry: datetime | None) -> bool:
    return expiry is not None and expiry - datetime.now(UTC) < _RENEWAL_MARGIN


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides what importing `kaggle` prints: its help text and, with VERBOSE set, the token."""
    loud = {name: os.environ.pop(name) for name in ("VERBOSE", "VERBOSE_OUTPUT") if name in os.environ}
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        os.environ.update(loud)
