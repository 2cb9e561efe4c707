"""A small catalog in a folder, and the `kneec` command run on it in this process."""

import copy

import pytest
import yaml
from click.testing import CliRunner

from kneec import InputError, load_spec
from kneec.cli import kneec

STACK = {"recipe": "stack", "slices": [4, 3, 3, 2, 3], "span": [0.1, 0.9], "crop_mm": 140, "size": 64}
SLOTS = {"recipe": "slots", "slices": 5, "span": [0.2, 0.8], "crop_mm": 130, "size": 64}
NET = {"input": "stack15", "encoder": "resnet18", "head": "window_attention", "source": "mine"}
CATALOG = {
    "inputs": {"stack15": STACK, "slots5": SLOTS},
    "sources": {"mine": {"local": "weights"}},
    "families": {
        "alpha": {**NET, "checkpoints": "alpha_f{fold}.pt", "folds": 2},
        "beta": {**NET, "checkpoints": "beta_f{fold}.pt", "folds": 3},
        "gamma": {**NET, "input": "slots5", "head": "slot_attention", "checkpoints": "gamma.pt"},
    },
}


class Folder:
    """`catalog.yaml`, and `my_spec.yaml` once `spec` has been called."""

    def __init__(self, path):
        self.path = path
        self.catalog_path, self.spec_path = path / "catalog.yaml", path / "my_spec.yaml"
        self.lock_path, self.output = path / "catalog.lock", path / "build"
        self.content = copy.deepcopy(CATALOG)
        self.catalog()

    def catalog(self, **sections):
        """Adds to the catalog; an entry of a section replaces the one of its name."""
        for key, value in sections.items():
            self.content[key] = {**self.content.get(key, {}), **value} if isinstance(value, dict) else value
        text = yaml.safe_dump(copy.deepcopy(self.content), sort_keys=False, allow_unicode=True)
        self.catalog_path.write_text(text, encoding="utf-8")
        return self

    def family(self, name="net", **keys):
        """One member, unless `keys` say otherwise. A key that is None is left out."""
        entry = {**NET, "checkpoints": f"{name}.pt", **keys}
        return self.catalog(
            families={name: {key: value for key, value in entry.items() if value is not None}}
        )

    def spec(self, text="families: [net]\nreducer: prob\n"):
        self.spec_path.write_bytes(text.encode())
        return self.spec_path

    def plan(self, *text):
        return load_spec(self.spec(*text)).plan()

    def problems(self, *text):
        with pytest.raises(InputError) as refusal:
            self.plan(*text)
        return refusal.value.problems

    def problem(self, *text):
        (only,) = self.problems(*text)
        return only

    def build(self, *flags):
        return command("build", self.spec_path, "-o", self.output, *flags)


def command(*arguments):
    return CliRunner().invoke(kneec, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
