"""Gives the example catalog made-up OOF tables and labels, so that scoring can be tried at once."""

import re

from kneec.oof.bank.synthetic import synthetic_bank
from kneec.spec.catalog import Catalog

FOLDER = "synthetic"
_REFERENCES = ("synthetic_a", "synthetic_b")
_STUDIES = 400


def with_bank(catalog: Catalog, text: str) -> dict[str, str]:
    """Returns the synthetic tables and the catalog's `text`, edited to name them.

    The keys are paths relative to the catalog's folder.
    """
    # Public families are skipped because their weights are real, and demo ones because they would win on
    # price alone.
    families = [
        name for name, family in catalog.families.items() if family.members[0].checkpoint.mount.upload
    ]
    families = [name for name in families if not name.startswith("demo")]
    for name in families:
        text = _with_oof(text, name)
    text += f"\n# SYNTHETIC, like every table in {FOLDER}/: made-up numbers. Replace them with your own.\n"
    text += "references:\n" + "".join(f"  {name}: {FOLDER}/labels/{name}.csv\n" for name in _REFERENCES)
    tables = synthetic_bank(catalog.competition, families, studies=_STUDIES, references=_REFERENCES)
    # Each OOF table has its own fold column, which leaves `study_folds` free for the user's split.
    return {catalog.path.name: text} | {f"{FOLDER}/{name}": table for name, table in tables if "/" in name}


def _with_oof(text: str, family: str) -> str:
    """Adds an `oof` key to a family in the catalog's text. Editing the text keeps its comments."""
    oof = f"oof: {FOLDER}/oof/{family}.csv"
    text = re.sub(rf"^(  {family}: {{.*)}}$", rf"\1, {oof}}}", text, flags=re.MULTILINE)
    return re.sub(rf"^(  {family}:\n(?:    .*\n)+)", rf"\1    {oof}\n", text, flags=re.MULTILINE)
