"""Requests, replies, and the ways in which an exchange can go wrong.

A fault is a function of the request and of `act`, which does what was asked and gives the usual reply.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message

HANG_UP, SILENCE = object(), object()


@dataclass
class Request:
    name: str
    """The API's method, or `Upload` or `Download` for the storage service."""
    path: str
    headers: Message
    body: bytes
    user: str | None = None

    @property
    def fields(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def json_reply(value, status=200, headers=None):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})


def error_reply(status, message, headers=None):
    return json_reply({"error": {"code": status, "message": message}}, status, headers)


class Refusal(Exception):
    """Raised with a status and a message."""


def timestamp():
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def page(request, items, key, size):
    start = int(request.fields.get("pageToken", "after-0").removeprefix("after-"))
    end = start + min(request.fields.get("pageSize", 20), size)
    return {key: items[start:end], **({"nextPageToken": f"after-{end}"} if end < len(items) else {})}


def refuse(status, message="refused", headers=None):
    return lambda request, act: error_reply(status, message, headers)


def answer(value):
    """An HTTP 200, and nothing done."""
    return lambda request, act: json_reply(value)


def lose_request(request, act):
    return HANG_UP


def stall(request, act):
    return SILENCE


def after_acting(fault):
    """The request takes effect, but the client gets what `fault` gives."""

    def both(request, act):
        act()
        return fault(request, act)

    return both


lose_reply = after_acting(lose_request)


def cut_reply(request, act):
    reply = act()
    return Reply(reply.status, reply.body[: len(reply.body) // 2], {"Content-Length": len(reply.body)})
