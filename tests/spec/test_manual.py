"""The manual's examples work, and its lists are complete."""

import json
import re
import shutil
from pathlib import Path

import pytest

from kneec import load_catalog
from kneec.base.files import DATA
from kneec.cli.glossary import TERMS
from kneec.spec.catalog_schema import CatalogFile, FamilyEntry
from kneec.spec.profile_schema import Profile
from kneec.spec.source_schema import SourceEntry
from kneec.spec.spec_schema import SpecFile

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def examples(name):
    return re.findall(r"```yaml\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("text", examples("spec"), ids=len)
def test_specs_build(folder, text):
    shutil.copy(ROOT / "specs" / "catalog.yaml", folder.catalog_path)
    folder.spec(text)
    assert folder.build().exit_code == 0


@pytest.mark.parametrize(("name", "mentions"), [("catalog", "coupled64"), ("plugins", "my_net.py")])
def test_catalogs_build(folder, name, mentions):
    shutil.copytree(ROOT / "examples" / "plugins", folder.path, dirs_exist_ok=True)
    folder.catalog_path.write_text(next(text for text in examples(name) if mentions in text))
    folder.spec(f"families: [{', '.join(load_catalog(folder.catalog_path).families)}]\nreducer: prob")
    assert folder.build().exit_code == 0


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("spec", SpecFile),
        ("catalog", CatalogFile),
        ("catalog", FamilyEntry),
        ("catalog", SourceEntry),
        ("cost", Profile),
    ],
)
def test_every_key_is_described(name, model):
    assert [key for key in model.model_fields if not re.search(rf"`\{{?{key}[`:]", page(name))] == []


def test_the_allowed_modules_are_listed():
    listed = page("plugins").split("and these:\n\n")[1].split("\n\n")[0]
    allowed = json.loads((DATA / "kaggle_modules.json").read_text())["present"]
    assert sorted(re.findall(r"`(\w+)`", listed)) == sorted(allowed)


@pytest.mark.parametrize("term", TERMS)
def test_the_glossary_defines_each_term_as_the_help_does(term):
    entries = re.findall(r"^### (.*)\n\n((?:.+\n)+)", page("glossary"), re.MULTILINE)
    definitions = {heading.lower(): " ".join(text.split()) for heading, text in entries}
    assert definitions[term.lower()].startswith(TERMS[term].partition(". ")[0])
