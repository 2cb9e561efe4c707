"""The output of `kneec score`, as text and as JSON."""

from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table

from kneec.base.errors import printable
from kneec.cli.views.bank import data_lines
from kneec.cli.views.tables import console, table
from kneec.oof.scoring.scorecard import Scorecard, Scored
from kneec.oof.scoring.wording import number

_MAX_COLUMNS = 6
_MAX_SPECS_WITH_FAMILIES = 2


def scorecard_json(card: Scorecard) -> dict[str, object]:
    """Returns the scores as JSON, with all the detail."""
    return {
        "format": 1,
        "specs": [
            {
                "name": spec.name,
                "studies": card.basis.studies,
                **asdict(spec.score),
                "fitted": spec.fitted,
                "unmeasured": spec.unmeasured,
                "own_findings": spec.own_findings,
                "families": [asdict(family) for family in spec.families],
            }
            for spec in card.specs
        ],
        "contrasts": [
            {"sum": each.sum, **asdict(each.interval), "findings": asdict(each)["findings"]}
            for each in card.contrasts
        ],
        "against": card.against,
        "fold": card.fold,
        "bank": asdict(card.basis),
        "notes": card.notes,
    }


def print_scorecard(card: Scorecard, *, detail: bool) -> None:
    """Prints the scores first, then what each family adds. `detail` adds the AUC of every finding."""
    parts: list[RenderableType] = []
    if card.contrasts:
        parts += [printable(f"{each.sum} = {each.interval}") for each in card.contrasts]
        parts += ["The brackets hold a 95% interval, from a paired bootstrap over the studies.", ""]
    parts += [_summary(card, detail=detail), "", *data_lines(card.basis, card.fold, detail=detail)]
    for spec in card.specs:
        if len(spec.families) > 1 and (detail or len(card.specs) <= _MAX_SPECS_WITH_FAMILIES):
            parts += ["", *_families(f"family in {spec.name}", [spec], card.against or "the rest")]
    if card.against and (single := [spec for spec in card.specs if len(spec.families) == 1]):
        parts += ["", *_families(f"as part of {card.against}", single, card.against)]
    if detail:
        at_once = max(_MAX_COLUMNS // len(card.basis.labels), 1)
        for start in range(0, len(card.specs), at_once):
            parts += ["", _findings(card.specs[start : start + at_once])]
    else:
        parts += ["", "Add --detail to see the score for each finding and for each set of labels."]
    console().print(*parts, sep="\n")


def _summary(card: Scorecard, *, detail: bool) -> Table:
    names = list(card.basis.labels) if detail else []
    summary = table("", ">score", ">mean over folds", *(f">{name}" for name in names), "")
    for spec in card.specs:
        remarks = ["fitted on these studies, so optimistic"] * spec.fitted
        remarks += [f"scored on only {', '.join(spec.own_findings)}"] if spec.own_findings else []
        remarks += [f"scored without {setting}" for setting in spec.unmeasured]
        summary.add_row(
            printable(spec.name),
            number(spec.score.primary),
            number(spec.score.fold_mean),
            *(number(spec.score.references[name].macro) for name in names),
            printable("; ".join(remarks)),
        )
    return summary


def _findings(specs: list[Scored]) -> Table:
    columns = [(spec.name, name, each) for spec in specs for name, each in spec.score.references.items()]
    aucs = table("AUC", *(f">{printable(spec)}\n{reference}" for spec, reference, _ in columns))
    for finding in dict.fromkeys(finding for *_, each in columns for finding in each.findings):
        aucs.add_row(printable(finding), *(number(each.findings.get(finding)) for *_, each in columns))
    return aucs


def _families(title: str, specs: list[Scored], other: str) -> list[RenderableType]:
    """A table of what each family adds to an ensemble, with any remarks below it."""
    correlation = f">correlation with {printable(other)}"
    rows = table(printable(title), ">score alone", correlation, ">score it adds")
    remarks: list[RenderableType] = []
    for family in (family for spec in specs for family in spec.families):
        gain = None if family.leave_one_out is None else -family.leave_one_out
        cells = number(family.standalone), number(family.correlation, ".3f"), number(gain, "+z.4f")
        rows.add_row(printable(family.name), *cells)
        if family.alone_in:
            findings = printable(", ".join(family.alone_in))
            remarks.append(f"What {family.name} adds leaves out {findings}, which no other family predicts.")
    return [rows, *remarks]
