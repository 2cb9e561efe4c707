"""The log's lines about the route that each member takes."""

from collections.abc import Mapping
from statistics import fmean

from kneec_runtime.engine.log import log
from kneec_runtime.plan.receipt import RouteRecord


def log_route_changes(lane: int, before: Mapping[str, RouteRecord], now: Mapping[str, RouteRecord]) -> None:
    """Names each route that is new, with its reason. Members that fared alike share a line."""
    members: dict[str, list[str]] = {}
    for name, record in now.items():
        if name not in before or (before[name].route, before[name].reason) != (record.route, record.reason):
            text = f"route {record.route} in batches of {record.batch_size} ({record.reason})"
            members.setdefault(text, []).append(name)
    for text, names in members.items():
        log(f"lane {lane}, {', '.join(names)}: {text}")


def log_rates(lane: int, routes: Mapping[str, RouteRecord]) -> None:
    """Gives the rate that the studies showed, for each family and route."""
    rates: dict[tuple[str, str], list[float]] = {}
    for name, record in routes.items():
        if record.seconds_per_image is not None:
            rates.setdefault((name.partition("/")[0], record.route), []).append(record.seconds_per_image)
    for (family, route), seconds in rates.items():
        log(f"lane {lane}, {family}: route {route} took {fmean(seconds) * 1000:.3g} ms an image")
