"""Draws the report's charts, each as the text of one SVG element."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from kneec.base.errors import printable
from kneec.oof.scoring.contributions import standard_ranks
from kneec.oof.selection.selector import Sweep
from kneec.report.contents import LedgerRow, SpecRow
from kneec.report.window_curves import WindowCurve

Arguments = ParamSpec("Arguments")

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#6b7280"
_TERMS = {"setup": GREEN, "decode": ORANGE, "gpu": BLUE, "aggregation": GREY}
_WIDTH = 10
_MAX_LABELLED_POINTS = 20
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def _as_svg[**Arguments](draw: Callable[Arguments, Figure | None]) -> Callable[Arguments, str | None]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> str | None:
        # A fixed salt makes the page repeat, and its own keeps each chart's ids apart.
        with (
            mpl.style.context(["default", {**_STYLE, "svg.hashsalt": draw.__name__}]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
            if (figure := draw(*arguments, **options)) is None:
                return None
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "<svg" + text.getvalue().partition("<svg")[2]

    return drawn


def _short(name: str) -> str:
    return printable(name if len(name) <= 40 else f"{name[:39]}…")


def _limit_line(axes: Axes, minutes: float, label: str, style: str = "-") -> None:
    axes.axvline(minutes, color=RED, linestyle=style, linewidth=1, label=f"{label}, {minutes:.0f} min")


def _auc_limits(limits: tuple[float, float]) -> tuple[float, float]:
    """Clips an axis's automatic limits to just above 1, the highest AUC, leaving room for a marker."""
    low, high = limits
    return low, min(high, 1 + 0.03 * (1 - low))


def _name_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Labels each point on the side with more room. Nothing is labelled if there are too many points."""
    middle = np.mean(axes.get_xlim())
    for x, y, name in points if len(points) <= _MAX_LABELLED_POINTS else ():
        side, offset = ("left", 6) if x <= middle else ("right", -6)
        axes.annotate(_short(name), (x, y), (offset, 3), textcoords="offset points", ha=side, fontsize=8)


@_as_svg
def minutes_figure(specs: Sequence[SpecRow], limit: float) -> Figure | None:
    """Draws each spec's planned minutes as a stacked bar, beside the time limit."""
    if not (priced := [(row.name, row.cost) for row in specs if row.cost]):
        return None
    figure = Figure((_WIDTH, 1.2 + 0.3 * len(priced)))
    axes, places, left = figure.subplots(), range(len(priced)), np.zeros(len(priced))
    for term, colour in _TERMS.items():
        widths = [cost.minutes[term] for _, cost in priced]
        axes.barh(places, widths, 0.62, left, color=colour, label=term)
        left = left + widths
    slow = axes.barh(
        places, [c.slow - c.total for _, c in priced], 0.62, left, color="#d9dde3", label="a slow day"
    )
    axes.bar_label(slow, [f"{cost.total:.0f}, or {cost.slow:.0f}" for _, cost in priced], padding=4)
    _limit_line(axes, limit, "limit")
    axes.set_yticks(places, [_short(name) for name, _ in priced])
    axes.set(xlabel="expected minutes", ylim=(len(priced) - 0.5, -0.5))
    axes.set_xlim(0, 1.12 * max(limit, *(cost.slow for _, cost in priced)))
    axes.grid(False, axis="y")
    figure.legend(loc="outside upper center", ncols=6)
    return figure


@_as_svg
def windows_figure(curves: Sequence[WindowCurve]) -> Figure | None:
    """Draws each family's own score against its planned minutes, as a line through its window counts."""
    if not curves:
        return None
    figure = Figure((_WIDTH, 4.8))
    axes = figure.subplots()
    for curve in curves:
        (line,) = axes.plot(curve.minutes, curve.scores, ".-", linewidth=1, markersize=4)
        axes.scatter(curve.minutes[curve.own], curve.scores[curve.own], 45, color=line.get_color(), zorder=3)
    axes.set(xlabel="planned minutes of the family alone", ylabel="OOF macro AUC", xscale="log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    axes.margins(y=0.08)
    axes.set_ylim(_auc_limits(axes.get_ylim()))
    _name_points(axes, [(c.minutes[c.own], c.scores[c.own], c.name) for c in curves])
    return figure


@_as_svg
def sweep_figure(sweep: Sweep) -> Figure:
    """Draws the fitted and cross-fitted scores of a sweep against planned minutes."""
    figure = Figure((_WIDTH, 4.2))
    axes = figure.subplots()
    for per_finding, colour in ((False, BLUE), (True, ORANGE)):
        points = sorted(
            (p for p in sweep.points if p.per_finding == per_finding), key=lambda p: p.best.minutes
        )
        minutes, mode = [point.best.minutes for point in points], points[0].mode
        held_out = [point.cross_fitted.primary for point in points]
        axes.plot(minutes, held_out, color=colour, label=f"{mode}, cross-fitted")
        axes.plot(minutes, [p.fitted.primary for p in points], ".:", color=colour, label=f"{mode}, fitted")
        faces = ["white" if point.best.trial else colour for point in points]
        axes.scatter(minutes, held_out, 45, faces, edgecolors=colour, zorder=3)
    if baseline := sweep.points[0].baseline:
        axes.axhline(
            baseline.score.primary, color=GREY, linewidth=1, label=_short(f"baseline {baseline.name}")
        )
    handles = axes.get_legend_handles_labels()[0]
    if any(point.best.trial for point in sweep.points):
        handles.append(
            Line2D(
                [],
                [],
                linestyle="",
                marker="o",
                color=GREY,
                mfc="white",
                label="may not finish on a slow day",
            )
        )
    axes.set(xlabel="expected minutes of the chosen ensemble", ylabel="OOF macro AUC")
    figure.legend(handles=handles, loc="outside right center")
    return figure


@_as_svg
def ledger_figure(ledger: Sequence[LedgerRow], limit: float, slow_day: float) -> Figure | None:
    """Draws the public score of each submission against its planned minutes, with timeouts below."""
    timed = [(row.entry.planned_minutes, row) for row in ledger if row.entry.planned_minutes is not None]
    scored = [(minutes, row.leaderboard, row.name) for minutes, row in timed if row.leaderboard is not None]
    timeouts = [(minutes, 0.0, row.name) for minutes, row in timed if row.entry.outcome == "timeout"]
    if not (scored or timeouts):
        return None
    figure = Figure((_WIDTH, 4.2))
    axes, strip = figure.subplots(2, sharex=True, height_ratios=(7, 1))
    axes.scatter([x for x, *_ in scored], [y for _, y, _ in scored], color=BLUE, zorder=3)
    strip.scatter([x for x, *_ in timeouts], [0] * len(timeouts), 60, RED, marker="x", zorder=3)
    for each in (axes, strip):
        _limit_line(each, limit / slow_day, "fits a slow day", ":")
        _limit_line(each, limit, "limit")
    axes.set(ylabel="public score", xlim=(0, 1.05 * max(limit, *(minutes for minutes, _ in timed))))
    axes.margins(y=0.12)
    axes.set_ylim(_auc_limits(axes.get_ylim()))
    strip.set(xlabel="expected minutes", ylim=(-1, 1), yticks=[0], yticklabels=["timed out"])
    _name_points(axes, scored)
    _name_points(strip, timeouts)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


@_as_svg
def references_figure(ledger: Sequence[LedgerRow]) -> Figure | None:
    """Draws public score against OOF macro AUC, in one panel for each reference."""
    panels: dict[str, list[tuple[float, float, str]]] = {}
    for row in ledger:
        for name, each in row.score.references.items() if row.score else ():
            if each.macro is not None and row.leaderboard is not None:
                panels.setdefault(name, []).append((each.macro, row.leaderboard, row.name))
    if not panels:
        return None
    columns = 2 if len(panels) in (1, 2, 4) else 3
    rows = -(-len(panels) // columns)
    figure = Figure((_WIDTH, 3.6 * rows))
    for place, (name, points) in enumerate(panels.items(), start=1):
        axes, pairs = figure.add_subplot(rows, columns, place), np.array([point[:2] for point in points])
        axes.scatter(pairs[:, 0], pairs[:, 1], color=BLUE, zorder=3)
        agreement = standard_ranks(pairs).prod(axis=1).sum() if len(points) > 2 else np.nan
        title = (
            ""
            if np.isnan(agreement)
            else f": rank correlation {agreement:+.2f} over {len(points)} submissions"
        )
        axes.set(title=_short(name) + title, xlabel="OOF macro AUC", ylabel="public score")
        axes.margins(0.12)
        axes.set(xlim=_auc_limits(axes.get_xlim()), ylim=_auc_limits(axes.get_ylim()))
        _name_points(axes, points)
    return figure
