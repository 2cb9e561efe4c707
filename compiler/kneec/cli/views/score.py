"""A scorecard, as tables and as JSON."""

from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table

from kneec.base.errors import printable
from kneec.cli.views.bank import heading
from kneec.cli.views.tables import console, table
from kneec.oof.scoring.scorecard import Scorecard, Scored
from kneec.oof.scoring.wording import number

_MAX_COLUMNS = 6


def scorecard_json(card: Scorecard) -> dict[str, object]:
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


def print_scorecard(card: Scorecard) -> None:
    out = console()
    out.print(*heading(card.basis, card.fold), sep="\n", soft_wrap=True)
    parts: list[RenderableType] = ["", _summary(card)]
    at_once = max(_MAX_COLUMNS // len(card.basis.labels), 1)
    for start in range(0, len(card.specs), at_once):
        parts += ["", _findings(card.specs[start : start + at_once])]
    lone = [spec for spec in card.specs if len(spec.families) == 1]
    for spec in card.specs:
        if len(spec.families) > 1:
            parts += ["", *_families(f"in {spec.name}", [spec], card.against or "the rest")]
    if lone and card.against:
        parts += ["", *_families(f"in, or added to, {card.against}", lone, card.against)]
    if card.contrasts:
        parts += ["", *(printable(f"{each.sum} = {each.interval}") for each in card.contrasts)]
        parts.append(
            "  95% paired bootstrap over studies, with the rosters and the trained models held fixed"
        )
    out.print(*parts, sep="\n")


def _summary(card: Scorecard) -> Table:
    names = list(card.basis.labels)
    summary = table("", ">primary, pooled", ">mean of fold AUCs", *(f">{name}" for name in names), "")
    for spec in card.specs:
        remarks = ["fitted: selected on these studies"] * spec.fitted
        remarks += [f"only {', '.join(spec.own_findings)}"] if spec.own_findings else []
        remarks += [f"without {setting}" for setting in spec.unmeasured]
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
    headers = (">standalone", f">rank correlation\nwith {printable(other)}", ">change\nwithout it")
    rows = table(f"family\n{printable(title)}", *headers, ">pairs\nfixed", ">pairs\nbroken")
    remarks: list[RenderableType] = []
    for family in (family for spec in specs for family in spec.families):
        rows.add_row(
            printable(family.name),
            number(family.standalone),
            number(family.correlation, ".3f"),
            number(family.leave_one_out, "+.4f"),
            number(family.mends, ",.0f"),
            number(family.breaks, ",.0f"),
        )
        if family.alone_in:
            remarks.append(
                printable(f"  {family.name} stays in {', '.join(family.alone_in)}, where it is alone")
            )
    return [rows, *remarks]
