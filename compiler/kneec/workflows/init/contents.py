"""Renders the files of a new project."""

from pathlib import Path

import jinja2

import kneec_templates
from kneec.diff.views.markdown import MARKER
from kneec.spec.catalog import load_catalog
from kneec.workflows.init.example_bank import with_bank
from kneec.workflows.init.schemas import CATALOG_SCHEMA, SPEC_SCHEMA, schema_files

WORKFLOW, GITIGNORE = ".github/workflows/kneec-diff.yml", ".gitignore"
GITATTRIBUTES = ".gitattributes"
README, EDITOR_SETTINGS = "README.md", ".vscode/settings.json"
EXAMPLES = (
    "pair_prob",
    "pair_rank",
    "trio_prob",
    "first_trial",
    "per_finding",
    "nested",
    "small_demo",
    "public_raptor",
    "public_stack",
)

_TEMPLATES = Path(kneec_templates.__file__).parent / "project"
_RENDERED = {
    WORKFLOW: "workflow.yml.j2",
    GITIGNORE: "gitignore.j2",
    README: "README.md.j2",
    EDITOR_SETTINGS: "settings.json.j2",
}


def project_files(install: str | None, *, bank: bool) -> dict[str, bytes]:
    """Returns the contents of each file in a new project. With `bank`, synthetic OOF tables are included."""
    # A workflow's own expressions use double braces.
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    values = {"install": install or "", "marker": MARKER, "spec": SPEC_SCHEMA, "catalog": CATALOG_SCHEMA}
    texts = {
        name: environment.get_template(file).render(values, bank=bank) for name, file in _RENDERED.items()
    }
    # The order of the ledger's lines does not matter, so git can merge it by keeping both sides.
    texts[GITATTRIBUTES] = "ledger.jsonl merge=union\n"
    return {name: text.encode() for name, text in (_examples(bank=bank) | schema_files() | texts).items()}


def _examples(*, bank: bool) -> dict[str, str]:
    # A wheel holds a copy of specs/; an editable install reads the checkout's own.
    folder = _TEMPLATES / "specs" if (_TEMPLATES / "specs").is_dir() else _TEMPLATES.parents[2] / "specs"
    schemas = {"catalog": CATALOG_SCHEMA} | dict.fromkeys(EXAMPLES, SPEC_SCHEMA)
    files = {
        f"{name}.yaml": f"# yaml-language-server: $schema=../{schema}\n"
        + (folder / f"{name}.yaml").read_text(encoding="utf-8")
        for name, schema in schemas.items()
    }
    if bank:
        files |= with_bank(load_catalog(folder / "catalog.yaml"), files["catalog.yaml"])
    return {f"specs/{name}": text for name, text in files.items()}
