"""The editors' schemas agree with what kneec accepts."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from kneec.workflows.init.schemas import CATALOG_SCHEMA, SPEC_SCHEMA, schema_files
from tests.diff.projects import project
from tests.support.banks import run

ROOT = Path(__file__).parents[2]


def validator(path):
    schema = json.loads(path.read_text(encoding="utf-8"))
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_committed_schemas_have_not_drifted():
    for name, text in schema_files().items():
        assert (ROOT / name).read_text(encoding="utf-8") == text, "run `kneec init --schemas-only`"


def test_each_file_of_a_new_project_names_a_schema_that_accepts_it(tmp_path):
    run("init", tmp_path)
    files = list(tmp_path.glob("specs/*.yaml"))
    assert len(files) > 5
    for path in files:
        text = path.read_text(encoding="utf-8")
        named = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
        validator(path.parent / named).validate(yaml.safe_load(text))
    settings = json.loads((tmp_path / ".vscode/settings.json").read_text())
    assert set(settings["yaml.schemas"]) == {f"./{SPEC_SCHEMA}", f"./{CATALOG_SCHEMA}"}


@pytest.mark.parametrize(
    ("edits", "faults"),
    [
        ({}, (False, False)),
        ({"families": "all", "weights": "per_member"}, (False, False)),
        ({"reducer": "mean"}, (True, False)),
        ({"reducer": None}, (True, False)),
        ({"wieghts": {}}, (True, False)),
        ({"weights": {"gated80": -1}}, (True, False)),
        ({"catalog.families.gated80.head": "attention"}, (False, True)),
        ({"catalog.inputs.stack64.span": [0.1, 2]}, (False, True)),
        ({"catalog.inputs.stack64.slices": [1, 2]}, (False, True)),
    ],
)
def test_mistakes_are_marked_and_nothing_else(edits, faults):
    one = project().edited(edits)
    pairs = (SPEC_SCHEMA, one.spec), (CATALOG_SCHEMA, one.catalog)
    assert tuple(not validator(ROOT / name).is_valid(value) for name, value in pairs) == faults
