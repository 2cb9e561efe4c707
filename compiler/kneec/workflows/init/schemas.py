"""Generates the JSON Schemas with which editors complete and check specs and catalogs."""

import json

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import TupleSchema

from kneec.spec.catalog_schema import CatalogFile
from kneec.spec.spec_schema import SpecFile

SIGNATURE = "written by kneec, format 1"
SPEC_SCHEMA, CATALOG_SCHEMA = "schemas/spec.schema.json", "schemas/catalog.schema.json"


class _Draft7(GenerateJsonSchema):
    """Generates JSON Schema draft 7, which every YAML language server reads."""

    def tuple_schema(self, schema: TupleSchema) -> JsonSchemaValue:
        made = super().tuple_schema(schema)
        if "prefixItems" in made:
            made["items"] = made.pop("prefixItems")
        return made

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_files() -> dict[str, str]:
    """Returns the text of the spec's schema and of the catalog's, by their paths in a project."""
    return {SPEC_SCHEMA: _text(SpecFile), CATALOG_SCHEMA: _text(CatalogFile)}


def _text(model: type[BaseModel]) -> str:
    schema = model.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Draft7)
    definitions = schema.pop("$defs")
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": SIGNATURE}
    return json.dumps({**head, **schema, "definitions": definitions}, indent=2) + "\n"
