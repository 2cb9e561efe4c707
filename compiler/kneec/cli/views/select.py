"""A selection and a sweep, as tables and as JSON."""

from collections import defaultdict
from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table

from kneec.base.errors import printable
from kneec.cli.views.bank import heading
from kneec.cli.views.tables import console, table
from kneec.cost.basis import describe_basis
from kneec.oof.scoring.wording import number
from kneec.oof.selection.outcome import CAVEAT, SelectedEnsemble, SelectionResult
from kneec.oof.selection.selector import Selector, Sweep

_TRIAL = "TRIAL: this plan may not finish in time"
_MOSTLY_MEASURED = 0.95
_ESTIMATED_PRICES = (
    "These prices are estimates, from published timings, the encoders' sizes or `seconds_per_study`, so "
    "other families may fit the cap in practice. `kneec calibrate --kaggle` measures them."
)


def selection_json(
    selector: Selector, outcome: SelectionResult | None, sweep: Sweep | None
) -> dict[str, object]:
    result: dict[str, object] = {"format": 1, **(_outcome_json(outcome) if outcome else {})}
    if sweep:
        result["sweep"] = [{**_outcome_json(p), "frontier": sweep.is_on_frontier(p)} for p in sweep.points]
        result["refused"] = [{"cap": cap, "reason": reason} for cap, reason in sweep.refused.items()]
    return result | {
        "rules": asdict(selector.rules),
        "pool": list(selector.pool.tables),
        "left_out": selector.pool.left_out,
        "bank": asdict(selector.basis),
        "caveat": CAVEAT,
        "notes": selector.targets.notes,
    }


def _outcome_json(outcome: SelectionResult) -> dict[str, object]:
    baseline = outcome.baseline
    return {
        "cap": outcome.cap,
        "per_finding": outcome.per_finding,
        "cross_fitted": outcome.cross_fitted.primary,
        "cross_fitted_fold_mean": outcome.cross_fitted.fold_mean,
        "fitted": outcome.fitted.primary,
        "fitted_fold_mean": outcome.fitted.fold_mean,
        "auc_per_hour": outcome.auc_per_hour,
        "cross_fitted_net": outcome.cross_fitted_net,
        "fitted_net": outcome.fitted_net,
        **asdict(outcome.best),
        "folds": [{"fold": fold, **asdict(candidate)} for fold, candidate in outcome.folds.items()],
        "times_chosen": outcome.times_chosen,
        "shortlist": [{"fitted": score.primary, **asdict(each)} for each, score in outcome.shortlist],
        "baseline": baseline
        and {
            "name": baseline.name,
            "primary": baseline.score.primary,
            "fold_mean": baseline.score.fold_mean,
            "fitted": baseline.fitted,
            "unmeasured": baseline.unmeasured,
            "gain": asdict(baseline.gain),
        },
    }


def print_selection(selector: Selector, outcome: SelectionResult | None, sweep: Sweep | None) -> None:
    reasons = defaultdict(list)
    for name, reason in selector.pool.left_out.items():
        reasons[reason].append(name)
    parts: list[RenderableType] = [
        *heading(selector.basis),
        f"{len(selector.pool.tables)} families to choose from",
        *(printable(f"  Left out {', '.join(names)}: {reason}.") for reason, names in reasons.items()),
    ]
    if outcome:
        parts += _outcome(selector, outcome)
    if sweep:
        parts += _sweep(sweep)
    outcomes = [*filter(None, [outcome]), *(sweep.points if sweep else ())]
    if any(each.best.minutes_basis["measured"] < _MOSTLY_MEASURED for each in outcomes):
        parts += ["", _ESTIMATED_PRICES]
    console().print(*parts, "", CAVEAT, sep="\n")


def _outcome(selector: Selector, outcome: SelectionResult) -> list[RenderableType]:
    best, rules = outcome.best, selector.rules
    reserve = f" and {rules.reserve:g} in reserve" if rules.reserve else ""
    parts: list[RenderableType] = [
        "",
        f"chosen: {best.described}",
        f"  {outcome.mode}, {rules.reducer}, {'fitted' if rules.weighted else 'equal'} weights; "
        f"decode groups: {best.groups}; {best.minutes:.1f} planned minutes{reserve} of {outcome.cap:g} "
        f"({best.slow_minutes:.1f} on a slow day)",
        f"  the minutes are {describe_basis(best.minutes_basis)}",
        *([f"  {_TRIAL}"] if best.trial else []),
    ]
    if outcome.per_finding or rules.weighted:
        parts += ["", _rosters(best, outcome.per_finding)]
    parts += ["", _scores(outcome)]
    if outcome.auc_per_hour:
        parts.append(
            f"less {outcome.auc_per_hour:g} for each planned hour: {number(outcome.cross_fitted_net)} "
            f"cross-fitted, {number(outcome.fitted_net)} fitted"
        )
    if baseline := outcome.baseline:
        parts.append(printable(f"cross-fitted gain over {baseline.name}: {baseline.gain}"))
        parts.append("  95% paired bootstrap over studies, with each fold's roster held fixed")
    folds = table("held out", ">minutes", "chosen on the other folds")
    for fold, each in outcome.folds.items():
        folds.add_row(f"fold {fold}", f"{each.minutes:.1f}", each.described)
    times = ", ".join(f"{name} {count}" for name, count in outcome.times_chosen.items())
    parts += [
        "",
        folds,
        f"times chosen, of {len(outcome.folds)}: {times}",
        *(_fallbacks(outcome) or ["no fallback"]),
    ]
    if len(outcome.shortlist) > 1:
        shortlist = table(">", ">fitted", ">minutes", "shortlist", "")
        for place, (each, score) in enumerate(outcome.shortlist, start=1):
            cells = (number(score.primary), f"{each.minutes:.1f}", each.described)
            shortlist.add_row(str(place), *cells, "trial" if each.trial else "")
        parts += ["", shortlist]
    return parts


def _rosters(best: SelectedEnsemble, per_finding: bool) -> Table:
    rosters = table("finding", "roster")
    for finding, weights in (best.weights if per_finding else {"all": best.flat_roster}).items():
        total, is_equal = sum(weights.values()), len(set(weights.values())) == 1
        names = (name if is_equal else f"{name} {weight / total:.0%}" for name, weight in weights.items())
        rosters.add_row(printable(finding), ", ".join(names))
    return rosters


def _scores(outcome: SelectionResult) -> Table:
    rows = [
        ("cross-fitted", outcome.cross_fitted, "what to expect of this procedure"),
        ("fitted", outcome.fitted, "optimistic: chosen on these same studies"),
    ]
    if baseline := outcome.baseline:
        remarks = ["the baseline", *["itself fitted"] * baseline.fitted]
        remarks += [printable(f"without {setting}") for setting in baseline.unmeasured]
        rows.append((baseline.name, baseline.score, ", ".join(remarks)))
    scores = table("", ">primary, pooled", ">mean of fold AUCs", "")
    for name, score, remark in rows:
        scores.add_row(printable(name), number(score.primary), number(score.fold_mean), remark)
    return scores


def _fallbacks(outcome: SelectionResult) -> list[str]:
    fits = {f"without fold {fold}": each for fold, each in outcome.folds.items()} | {
        "on all folds": outcome.best
    }
    return [printable(f"fallback {where}: {each.fallback}") for where, each in fits.items() if each.fallback]


def _sweep(sweep: Sweep) -> list[RenderableType]:
    baseline = sweep.points[0].baseline
    gain = [f">gain over {printable(baseline.name)}"] if baseline else []
    points = table(
        ">cap", "mode", ">minutes", ">families", ">cross-fitted", ">fold mean", ">fitted", *gain, ""
    )
    for point in sweep.points:
        points.add_row(
            f"{point.cap:g}",
            point.mode,
            f"{point.best.minutes:.1f}",
            str(len(point.best.families)),
            number(point.cross_fitted.primary),
            number(point.cross_fitted.fold_mean),
            number(point.fitted.primary),
            *([str(point.baseline.gain)] if point.baseline else []),
            ", ".join(sweep.marks(point)),
        )
    lines = [f"cap {cap:g}: {reason}" for cap, reason in sweep.refused.items()]
    if baseline:
        scores = f"{number(baseline.score.primary)} pooled, {number(baseline.score.fold_mean)} as a fold mean"
        lines.append(f"{baseline.name}: {scores}; the intervals hold each fold's roster fixed")
    lines.append(
        "A point is on the frontier if no other is both as cheap and as good. "
        "A trial may not finish when Kaggle runs slowly, and needs --trial."
    )
    return ["", points, *map(printable, lines)]
