"""The output of `kneec select` as JSON."""

from dataclasses import asdict

from kneec.oof.selection.outcome import CAVEAT, SelectionResult
from kneec.oof.selection.selector import Selector, Sweep


def selection_json(
    selector: Selector, outcome: SelectionResult | None, sweep: Sweep | None
) -> dict[str, object]:
    """Returns the chosen ensemble, the comparison of caps, or both, as JSON."""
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
