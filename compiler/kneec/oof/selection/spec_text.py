"""Writes the selected ensembles as spec files, after checking that each one builds."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

from kneec.base.errors import InputError
from kneec.base.files import Disk
from kneec.base.portable import relative_path
from kneec.base.writing import refuse_overwrite, write_file
from kneec.oof.bank.fingerprint import study_fingerprint
from kneec.oof.selection.outcome import SelectedEnsemble, SelectionResult
from kneec.oof.selection.pool import CandidatePool
from kneec.oof.selection.rules import SelectionRules
from kneec.render.builds import compile_spec
from kneec.spec.spec import load_spec
from kneec.spec.spec_files import has_spec_suffix
from kneec.spec.spec_schema import SLUG


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that also quotes names that kneec's YAML 1.2 parser would not read as text.

    An example is `1e3`.
    """


_Dumper.add_implicit_resolver("!not-text", re.compile(r"(?i)([\d.e+-]+|true|false|null)$"), None)


def spec_paths(path: Path, count: int, catalog: Path, *, force: bool) -> list[Path]:
    """Returns the paths for a shortlist of `count` specs, refusing any that cannot be written.

    Call it before the search too, so that a long search does not end in a refusal.
    """
    if path.is_dir() or not has_spec_suffix(path):
        raise InputError(f"{path} is not the name of a spec file", help="give a file name that ends in .yaml")
    paths = [path, *(path.with_stem(f"{path.stem}_{place}") for place in range(2, count + 1))]
    for each in filter(Path.exists, paths):
        if each.samefile(catalog):
            raise InputError(f"{each} is the catalog", help="choose another name for the spec")
        if not force:
            raise refuse_overwrite(each)
    return paths


def write_specs(
    pool: CandidatePool, rules: SelectionRules, outcome: SelectionResult, path: Path, *, force: bool
) -> list[Path]:
    """Writes a spec for each ensemble of the shortlist, and returns their paths."""
    paths = spec_paths(path, len(outcome.shortlist), pool.catalog.path, force=force)
    texts = {}
    for each, (candidate, score) in zip(paths, outcome.shortlist, strict=True):
        catalog = Path(relative_path(pool.catalog.path.parent.resolve(), each.parent.resolve()))
        catalog /= pool.catalog.path.name
        keys = {
            "format": 1,
            **_name(each),
            "catalog": catalog.as_posix(),
            **_roster(candidate, rules.reducer, outcome.per_finding),
        }
        keys |= {"windows": candidate.windows} if candidate.windows else {}
        cap = min(outcome.cap, pool.catalog.competition.limit_minutes)
        keys |= {"cap": int(cap) if cap == int(cap) else cap, **({"trial": True} if candidate.trial else {})}
        keys["selected_on"] = study_fingerprint(pool.bank.studies)
        body = yaml.dump(
            keys, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110, allow_unicode=True
        )
        texts[each] = _heading(pool, rules, outcome, score.primary) + body
        compile_spec(load_spec(each, _Draft(texts[each]), {each.parent / catalog: pool.catalog}))
    for each, text in texts.items():
        write_file(each, text)
    return paths


@dataclass(frozen=True)
class _Draft(Disk):
    """Serves a spec's text from memory, so that it can be built before it is written."""

    text: str

    def read(self, path: Path) -> bytes:
        return self.text.encode()


def _heading(pool: CandidatePool, rules: SelectionRules, outcome: SelectionResult, fitted: float) -> str:
    lines = [
        f"Chosen by `kneec select` among {len(pool.tables)} families, on {len(pool.bank.studies):,} studies.",
        f"It scores {fitted:.4f} on them; expect {outcome.cross_fitted.primary:.4f} (cross-fitted).",
        *([f"Each planned hour had to earn {rate:g} of AUC."] if (rate := outcome.auc_per_hour) else []),
        *([f"It leaves {rules.reserve:g} minutes free under the cap."] if rules.reserve else []),
        *(["SYNTHETIC: it was chosen on made-up predictions."] if pool.bank.synthetic else []),
    ]
    return "".join(f"# {line}\n" for line in lines)


def _name(path: Path) -> dict[str, str]:
    """Returns a `name` key if the file's own name is not a valid kernel name, and no key otherwise."""
    if re.fullmatch(SLUG, re.sub(r"[_ ]", "-", path.stem)):
        return {}
    words = "-".join(re.findall(r"[a-z0-9]+", path.stem.lower()))
    return {
        "name": f"selected-{words[-41:].strip('-')}".strip("-") if not re.fullmatch(SLUG, words) else words
    }


def _roster(candidate: SelectedEnsemble, reducer: str, per_finding: bool) -> dict[str, object]:
    """Returns the spec's blend keys.

    The commonest roster is the default, and the others go in `per_finding`.
    """
    commonest = Counter(tuple(each.items()) for each in candidate.weights.values()).most_common(1)[0][0]
    default = dict(commonest) if per_finding else candidate.flat_roster
    keys: dict[str, object] = {"families": list(default), "reducer": reducer}
    if not _is_equal(default):
        keys["weights"] = default
    own = {f: list(w) if _is_equal(w) else dict(w) for f, w in candidate.weights.items() if w != default}
    return keys | ({"per_finding": own} if own and per_finding else {})


def _is_equal(weights: dict[str, int]) -> bool:
    return set(weights.values()) == {1}
