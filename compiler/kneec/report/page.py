"""Renders the report and writes it."""

import math
from collections.abc import Sequence
from pathlib import Path

import jinja2

import kneec_templates
from kneec.base.errors import InputError, KneecError, printable
from kneec.base.files import DISK
from kneec.base.writing import refuse_overwrite, write_file
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.oof.scoring.wording import SYNTHETIC, basis_lines, number
from kneec.oof.selection.fitting import ProgressCallback
from kneec.oof.selection.outcome import CAVEAT
from kneec.oof.selection.selector import Selector, check_caps
from kneec.report import figures
from kneec.report.contents import gather_contents
from kneec.spec.catalog import load_catalog

FORMAT = 1
_SIGNATURE = "<!-- kneec report, format"


def write_report(
    catalog: Path | str,
    output: Path | str = "report.html",
    *,
    specs: Sequence[Path | str] = (),
    caps: Sequence[float] | None = None,
    reducer: str = "prob",
    baseline: Path | str | None = None,
    references: Sequence[str] = (),
    force: bool = False,
    progress: ProgressCallback = lambda done, total: None,
) -> list[str]:
    """Writes the HTML report and returns its notes.

    By default it sweeps six caps, and empty `caps` skip that.
    """
    output = Path(output)
    if output.is_dir():
        raise InputError(f"{output} is a folder", help=f"name a file, such as {output / 'report.html'}")
    if output.exists() and not force and _SIGNATURE.encode() not in DISK.read(output)[:200]:
        raise refuse_overwrite(output, "`kneec report` did not write it")
    targets = EnsembleResolver(load_catalog(catalog))
    competition, profile = targets.store.catalog.competition, targets.store.catalog.kaggle_profile
    limit = competition.limit_minutes
    caps = [math.ceil(ninths * limit / 9) for ninths in range(4, 10)] if caps is None else caps
    if caps:
        check_caps(caps)
    if baseline:
        targets.resolve(str(baseline))
    contents = gather_contents(targets, list(map(Path, specs)), references)
    sweep, no_sweep = None, contents.no_bank if caps else "the sweep was turned off"
    if not no_sweep:
        try:
            selector = Selector(
                targets, baseline=baseline, progress=progress, reducer=reducer, references=references
            )
            sweep = selector.sweep(caps)
        except KneecError as error:
            no_sweep = error.problems[0].message
    notes = [*contents.notes, *targets.notes]
    page = _template().render(
        mark=f"{_SIGNATURE} {FORMAT} -->",
        competition=competition,
        profile=profile,
        contents=contents,
        synthetic=SYNTHETIC if contents.basis and contents.basis.synthetic else None,
        basis=basis_lines(contents.basis) if contents.basis else [],
        notes=notes,
        sweep=sweep,
        no_sweep=no_sweep,
        reducer=reducer,
        caveat=CAVEAT,
        figures={
            "minutes": figures.minutes_figure(contents.specs, limit),
            "windows": figures.windows_figure(contents.curves),
            "sweep": sweep and figures.sweep_figure(sweep),
            "ledger": figures.ledger_figure(contents.ledger, limit, profile.slow_day.value),
            "references": figures.references_figure(contents.ledger),
        },
    )
    write_file(output, page)
    return [*notes, f"the page has no OOF scores: {contents.no_bank}"] if contents.no_bank else notes


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(kneec_templates.__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": number, "printable": printable}
    return environment.get_template("report.html.j2")
