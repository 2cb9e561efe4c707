"""Logs the route (such as compiled or eager) and the speed with which each lane runs its members."""

from collections.abc import Mapping
from statistics import fmean

from kneec_runtime.engine.log import log
from kneec_runtime.plan.receipt import RouteRecord
from kneec_runtime.plan.routes import milliseconds


def log_route_changes(lane: int, before: Mapping[str, RouteRecord], now: Mapping[str, RouteRecord]) -> None:
    """Logs each member's new or changed route with the reason. Members with equal routes share a line."""
    members: dict[str, list[str]] = {}
    for name, record in now.items():
        if name not in before or (before[name].route, before[name].reason) != (record.route, record.reason):
            text = f"route {record.route} in batches of {record.batch_size} ({record.reason})"
            members.setdefault(text, []).append(name)
    for text, names in members.items():
        log(f"lane {lane}, {', '.join(names)}: {text}")


def log_rates(lane: int, routes: Mapping[str, RouteRecord]) -> None:
    """Logs a lane's measured time per image, for each family and route."""
    rates: dict[tuple[str, str], list[float]] = {}
    for name, record in routes.items():
        if record.seconds_per_image is not None:
            rates.setdefault((name.partition("/")[0], record.route), []).append(record.seconds_per_image)
    for (family, route), seconds in rates.items():
        log(f"lane {lane}, {family}: route {route} took {milliseconds(fmean(seconds))} an image")
