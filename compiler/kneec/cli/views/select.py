"""The output of `kneec select` as text."""

from collections import defaultdict

from rich.console import RenderableType
from rich.table import Table

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.cli.views.bank import data_lines
from kneec.cli.views.tables import console, table, weights_table
from kneec.oof.scoring.wording import number
from kneec.oof.selection.outcome import CAVEAT, SelectionResult
from kneec.oof.selection.selector import Selector, Sweep

_TRIAL = "TRIAL: this plan may not finish in time"
_MOSTLY_MEASURED = 0.95
_ESTIMATED_TIMES = "The run times are estimates; `kneec calibrate --kaggle` measures them."


def print_selection(
    selector: Selector, outcome: SelectionResult | None, sweep: Sweep | None, *, detail: bool
) -> None:
    """Prints the chosen ensemble and its score first. `detail` adds each fold's choice."""
    parts: list[RenderableType] = []
    if outcome:
        parts += [*_choice(selector, outcome), "", *_scores(outcome), ""]
        parts += [_shortlist(outcome), ""] if len(outcome.shortlist) > 1 else []
    if sweep:
        parts += [*_sweep(sweep), ""]
    parts += [*data_lines(selector.basis, detail=detail), *_candidates(selector, detail=detail)]
    outcomes = [*filter(None, [outcome]), *(sweep.points if sweep else ())]
    if any(each.best.minutes_basis["measured"] < _MOSTLY_MEASURED for each in outcomes):
        parts.append(_ESTIMATED_TIMES)
    if not detail:
        parts.append("Add --detail to see the labels, the skipped families and each fold's choice.")
    else:
        parts += [CAVEAT, *(["", *_folds(outcome)] if outcome else [])]
    console().print(*parts, sep="\n")


def _choice(selector: Selector, outcome: SelectionResult) -> list[RenderableType]:
    best, rules = outcome.best, selector.rules
    reserve = f", with {rules.reserve:g} kept in reserve" if rules.reserve else ""
    parts: list[RenderableType] = [
        f"Chose {counted(len(best.families), 'family', 'families')}: {best.described}.",
        f"That should take {best.minutes:.1f} of the {outcome.cap:g} minutes allowed{reserve}, "
        f"or {best.slow_minutes:.1f} on a slow day.",
        *([_TRIAL] if best.trial else []),
    ]
    if outcome.per_finding or rules.weighted:
        parts += ["", weights_table(best.weights)]
    return parts


def _scores(outcome: SelectionResult) -> list[RenderableType]:
    rows = [
        ("cross-fitted", outcome.cross_fitted, "what to expect: scored on held-out folds"),
        ("fitted", outcome.fitted, "optimistic: scored where it was chosen"),
    ]
    lines = []
    if baseline := outcome.baseline:
        remarks = ["the baseline", *["itself chosen on these studies"] * baseline.fitted]
        remarks += [printable(f"scored without {setting}") for setting in baseline.unmeasured]
        rows.append((baseline.name, baseline.score, ", ".join(remarks)))
        lines.append(f"The cross-fitted gain over {baseline.name} is {baseline.gain} (95% interval).")
    if outcome.auc_per_hour:
        lines.append(
            f"After subtracting {outcome.auc_per_hour:g} for each hour of run time, the score is "
            f"{number(outcome.cross_fitted_net)} cross-fitted and {number(outcome.fitted_net)} fitted."
        )
    choices = {f"without fold {fold}": each for fold, each in outcome.folds.items()}
    choices["on all folds"] = outcome.best
    lines += [f"When choosing {where}, {each.fallback}." for where, each in choices.items() if each.fallback]
    scores = table("", ">score", ">mean over folds", "")
    for name, score, remark in rows:
        scores.add_row(printable(name), number(score.primary), number(score.fold_mean), remark)
    return [scores, *map(printable, lines)]


def _shortlist(outcome: SelectionResult) -> Table:
    shortlist = table(">rank", ">fitted score", ">minutes", "families", "")
    for place, (each, score) in enumerate(outcome.shortlist, start=1):
        cells = (number(score.primary), f"{each.minutes:.1f}", each.described)
        shortlist.add_row(str(place), *cells, "trial" if each.trial else "")
    return shortlist


def _candidates(selector: Selector, *, detail: bool) -> list[str]:
    """Says how many families the search considered, and why it skipped the others.

    A family that has no OOF table at all is no surprise to its owner, so only `detail` names it.
    """
    pool, names_by_reason = selector.pool, defaultdict(list)
    for name, reason in pool.left_out.items():
        if detail or pool.catalog.oof_files(name):
            names_by_reason[reason].append(name)
    total = counted(len(pool.tables) + len(pool.left_out), "family", "families")
    return [
        f"The search had {len(pool.tables)} of the catalog's {total} to choose from.",
        *(printable(f"Skipped {', '.join(names)}: {reason}.") for reason, names in names_by_reason.items()),
    ]


def _folds(outcome: SelectionResult) -> list[RenderableType]:
    """Shows how stable the choice is, by repeating it without each fold."""
    folds = table("held out", ">minutes", "chosen on the other folds")
    for fold, each in outcome.folds.items():
        is_same = each.described == outcome.best.described
        folds.add_row(
            f"fold {fold}", f"{each.minutes:.1f}", "the same families" if is_same else each.described
        )
    times = ", ".join(f"{name} {count}" for name, count in outcome.times_chosen.items())
    return [folds, f"Times chosen, out of {len(outcome.folds)}: {times}."]


def _sweep(sweep: Sweep) -> list[RenderableType]:
    baseline = sweep.points[0].baseline
    gain = [f">gain over {printable(baseline.name)}"] if baseline else []
    points = table(">cap", "chosen", ">minutes", ">families", ">cross-fitted", ">fitted", *gain, "")
    for point in sweep.points:
        points.add_row(
            f"{point.cap:g}",
            point.mode,
            f"{point.best.minutes:.1f}",
            str(len(point.best.families)),
            number(point.cross_fitted.primary),
            number(point.fitted.primary),
            *([str(point.baseline.gain)] if point.baseline else []),
            ", ".join(sweep.remarks(point)),
        )
    lines = [f"At a cap of {cap:g}, {reason}." for cap, reason in sweep.refused.items()]
    lines.append("Expect the cross-fitted score, which is from held-out folds; the fitted one is optimistic.")
    if baseline:
        lines.append(f"{baseline.name} scores {number(baseline.score.primary)}. Brackets hold 95% intervals.")
    lines.append("A row is on the frontier if no other is both as fast and as good.")
    if any(point.best.trial for point in sweep.points):
        lines.append("A trial may not finish when Kaggle runs slowly, so choosing it needs --trial.")
    return [points, *map(printable, lines)]
