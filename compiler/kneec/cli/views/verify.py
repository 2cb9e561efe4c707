"""The outcome of `kneec verify`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from rich.table import Table

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.cli.views.tables import console, table
from kneec.spec.spec import Spec
from kneec.spec.verified import VerificationStatus, describe_status, status_json, verification_status
from kneec.workflows.verify.verifying import VerificationReport, VerificationResult


def report_json(spec: Spec, report: VerificationReport, skipped: Mapping[str, str]) -> dict[str, object]:
    return {
        "format": 1,
        "name": spec.name,
        "passed": report.passed,
        "studies": report.sides,
        "results": [_result_json(spec, result) for result in report.results],
        "skipped": skipped,
        "verification": status_json(_statuses(spec)),
    }


def _result_json(spec: Spec, result: VerificationResult) -> dict[str, object]:
    comparison = result.comparison
    rows = zip(comparison.studies, comparison.members, comparison.differences.max(axis=1), strict=True)
    return {
        "name": result.target.name,
        "table": result.target.table.label,
        "verdict": result.verdict,
        "compared": "order" if comparison.by_order else "values",
        "tolerance": comparison.tolerance,
        "largest_difference": comparison.largest_difference,
        "findings": {
            finding: {"largest_difference": difference, "correlation": correlation}
            for finding, difference, correlation in _findings(spec, result)
        },
        "studies": {
            study: {"members": members, "largest_difference": float(difference)}
            for study, members, difference in rows
        },
        "doubt": comparison.doubt if result.verdict == "inconclusive" else None,
        "causes": [asdict(cause) for cause in result.causes],
    }


def print_report(spec: Spec, report: VerificationReport, skipped: Mapping[str, str], *, detail: bool) -> None:
    out = console()
    out.print(_headline(spec, report), "", sep="\n", style="bold", soft_wrap=True)
    out.print(_summary(report))
    for name, reason in skipped.items():
        out.print(printable(f"Skipped family {name}: {reason}."), soft_wrap=True)
    for result in report.results:
        if detail or result.verdict != "pass":
            out.print("", f"{result.target.name}: {result.verdict}", sep="\n", style="bold")
            for line in _explanation(result):
                out.print(f"  {printable(line)}", soft_wrap=True)
            out.print("", _by_finding(spec, result), sep="\n")
    out.print("", printable(f"Verified: {describe_status(_statuses(spec))}."), sep="\n", soft_wrap=True)


def _statuses(spec: Spec) -> dict[str, VerificationStatus]:
    return verification_status(spec.catalog, spec.partial_plan().families)


def _headline(spec: Spec, report: VerificationReport) -> str:
    matching = sum(result.verdict == "pass" for result in report.results)
    sides = Counter(report.sides.values())
    return (
        f"{spec.name}: the kernel reproduces {matching} of {counted(len(report.results), 'table')}, "
        f"on {counted(len(report.sides), 'study', 'studies')} ({sides['left']} left, {sides['right']} right)"
    )


def _summary(report: VerificationReport) -> Table:
    rows = table("", "verdict", ">studies", ">largest difference", ">lowest correlation", "table")
    for result in report.results:
        comparison = result.comparison
        lowest = min((value for value in comparison.correlations if value is not None), default=None)
        label = result.target.table.label + (" (ranks, compared by order)" if comparison.by_order else "")
        figures = (str(len(comparison.studies)), *_figures(comparison.largest_difference, lowest))
        rows.add_row(result.target.name, result.verdict, *figures, printable(label))
    return rows


def _explanation(result: VerificationResult) -> Iterator[str]:
    comparison = result.comparison
    if over := int((comparison.differences > comparison.tolerance).any(axis=1).sum()):
        studies = counted(len(comparison.studies), "study", "studies")
        yield f"The tolerance of {comparison.tolerance:.2g} is exceeded in {over} of {studies}."
    if result.verdict == "inconclusive":
        yield str(comparison.doubt)
        yield "help: Compare more studies, with unrounded probabilities that were computed in fp32."
    for cause in result.causes:
        first, *rest = cause.text.splitlines()
        yield from (f"cause: {first}", *rest)
        if cause.help:
            yield f"help: {cause.help}"
        if cause.catalog_line:
            yield f"In the catalog, give {result.target.families[0].name}:"
            yield from (f"  {line}" for line in cause.catalog_line.splitlines())
    if result.verdict == "mismatch" and not result.causes:
        yield "The evidence shows no cause. Check that the input and its normalisation are those of training."


def _by_finding(spec: Spec, result: VerificationResult) -> Table:
    rows = table("finding", ">largest difference", ">correlation")
    for finding, difference, correlation in _findings(spec, result):
        rows.add_row(printable(finding), *_figures(difference, correlation))
    return rows


def _findings(spec: Spec, result: VerificationResult) -> Iterator[tuple[str, float, float | None]]:
    names = [spec.catalog.competition.findings[column] for column in result.target.findings]
    differences = result.comparison.differences.max(axis=0, initial=0).tolist()
    return zip(names, differences, result.comparison.correlations, strict=True)


def _figures(difference: float, correlation: float | None) -> tuple[str, str]:
    return f"{difference:.5f}", "-" if correlation is None else f"{correlation:.4f}"
