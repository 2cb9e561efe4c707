"""Reads the training settings that are saved in a checkpoint, and applies them or checks them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np
import timm
from torch import Tensor

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import Checkpoint, children, dotted, walk
from kneec_runtime.models.checkpoints.names import is_ignored
from kneec_runtime.models.images import Normalisation
from kneec_runtime.plan import Family, Input, finding_key
from kneec_runtime.plan.competition import findings_help, listed_findings

# Names are matched as `finding_key` spells them: in lower case, without separators.
_IMAGE = "(?:img|im|image|input|pixel|rgb|channel|data|dataset|imagenet|norm|normali[sz](?:e|ation))"
_SIZE = re.compile(r"(?:img|im|image|input)?res(?:olution)?|(?:img|im|image|input)(?:size|sz|hw)")
_STATISTIC = re.compile(rf"({_IMAGE}*(?:default)?)(mean|std)s?({_IMAGE}*)")
_ENCODER = re.compile(r"(?:timm)?(?:arch|architecture|backbone|encoder|model)(?:name|arch)?")
_CONFIG = re.compile(rf"cfg|conf|arg|param|opt|setting|meta|preproc|transform|{_IMAGE}")
_SCORES = re.compile(r"auc|score|metric|loss|history|result|(?:^|[._])(?:cv|oof|logs?)(?:$|[._])", re.I)
_MIN_IMAGE_STD = 0.05
"""A smaller standard deviation probably describes fold scores, and not image pixels."""
_PRETRAINING = re.compile(r"(?:^|\.)(?:pretrained|default)_cfg\.")


class SavedSettings:
    """The values that were saved beside one member's weights, at any depth, except the ignored ones."""

    def __init__(self, checkpoint: Checkpoint, ignore: Sequence[str]) -> None:
        self._values, self._others = (_by_path(v, ignore) for v in (checkpoint.saved, checkpoint.others))

    def check(self, family: Family, settings: Input) -> None:
        """Raises if a saved encoder, image size or crop contradicts the catalog."""
        if family.model.kind == "builtin":
            self._check_encoder(family.model.encoder)
        named = {path: _numbers(value)[-2:] for path, value in self._named(_SIZE)}
        # 0 and -1 stand for "not set", and a `res` below 1 is a result.
        sizes = {path: set(found) for path, found in named.items() if min(found, default=0) > 1}
        # A configuration may hold the size of the cached volumes beside that of the encoder's images.
        allowed = [{family.resolution}, *([{settings.size}] if {family.resolution} in sizes.values() else [])]
        for path, size in sizes.items():
            if size not in allowed:
                raise self._contradiction(path, f"the family declares resolution {family.resolution}")
        for path, value in self._named(re.compile("cropmm")):
            if _numbers(value) not in ([], [crop := getattr(settings, "crop_mm", value)]):
                raise self._contradiction(path, f"the family's input declares crop_mm {crop}")

    def _check_encoder(self, declared: str) -> None:
        for path, value in self._named(_ENCODER):
            name = value.rpartition("/")[2].partition(".")[0] if isinstance(value, str) else None
            if name and name != declared.partition(".")[0] and (path == "arch" or timm.is_model(name)):
                raise self._contradiction(path, f"the family declares encoder {declared!r}")

    def listed_findings(self, findings: Sequence[str], count: int) -> dict[str, list[str | None]]:
        """The saved lists that may name a model's `count` outputs, keyed by their path in the file."""
        # The list may be saved only beside another set of weights, such as those of the first fold.
        return _lists(self._values, findings, count) or _lists(self._others, findings, count)

    def finding_columns(self, findings: Sequence[str], declared: Sequence[str] = ()) -> list[int]:
        """Returns the index of the model output for each of the family's findings.

        The order comes from a list saved in the checkpoint. If the family has `declared` one, they must
        agree.
        """
        lists = self.listed_findings(findings, len(declared or findings))
        if declared:
            for path, found in lists.items():
                if found != list(declared):
                    raise self._contradiction(path, f"the family declares findings {list(declared)}")
            return list(range(len(declared)))
        orders: dict[tuple[int, ...], str] = {}
        for path, found in lists.items():
            if found and None not in found and len(set(found)) == len(found) < len(findings):
                raise RunError(
                    f"lists fewer findings under {path}\n  help: {findings_help(len(found), found)}"
                )
            if len(found) != len(findings) or set(found) != set(findings):
                raise self._contradiction(path, f"these are not the findings {list(findings)}")
            orders.setdefault(tuple(map(found.index, findings)), path)
        if len(orders) > 1:
            raise RunError(
                f"lists the findings in different orders under {' and '.join(orders.values())}\n  help: add "
                f"the one that is not the order of the outputs to the family, as in `ignore: [{path}]`"
            )
        return list(next(iter(orders), range(len(findings))))

    def normalisation(self, in_use: Normalisation, *, is_fixed: bool) -> Normalisation:
        """The saved mean and standard deviation, or else `in_use`. With `is_fixed`, they must agree."""
        for path, found in self._normalisations():
            # Within fp16's precision, so that members with the usual constants share their images.
            if not np.allclose(found, in_use, rtol=1e-3, atol=0):
                if is_fixed:
                    used = f"mean {list(in_use.mean)} and std {list(in_use.std)}"
                    raise self._contradiction(path, f"its images are normalised with {used}")
                in_use = found
            is_fixed = True
        return in_use

    def _normalisations(self) -> Iterator[tuple[str, Normalisation]]:
        pairs: dict[tuple[str, str], dict[str, str]] = {}
        for path, value in self._values.items():
            parent, _, name = path.rpartition(".")
            named = _STATISTIC.fullmatch(finding_key(name))
            if named and len(_numbers(value)) in (1, 3) and not _SCORES.search(parent):
                pairs.setdefault((parent, named[1] + named[3]), {})[named[2]] = path
        for (parent, qualifier), paths in pairs.items():
            if "mean" not in paths:  # such as the deviation of an augmentation's noise, or an ignored pair
                continue
            if "std" not in paths:
                raise self._contradiction(paths["mean"], "normalising needs both a mean and a std")
            mean, std = (np.array(_numbers(self._values[paths[name]])) for name in ("mean", "std"))
            is_clear = len(mean) == 3 or qualifier or not parent or _CONFIG.search(parent.lower())
            scale = 255 if std.min() > 1 else 1  # given in grey levels
            if not is_clear or std.min() / scale < _MIN_IMAGE_STD:
                raise self._contradiction(paths["mean"], "it is not clear that this normalises the images")
            yield (
                paths["mean"],
                Normalisation(*(tuple(np.resize(v / scale, 3).tolist()) for v in (mean, std))),
            )

    def _named(self, name: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
        for path, value in self._values.items():
            if name.fullmatch(finding_key(path.rpartition(".")[2])):
                yield path, value

    def _contradiction(self, path: str, reason: str) -> RunError:
        value = (self._others | self._values)[path]
        shown = value.tolist() if isinstance(value, np.ndarray | np.generic | Tensor) else value
        return RunError(
            f"was saved with {path} {shown!r}, but {reason}\n  help: correct the catalog or, if that value "
            f"does not apply or your own model handles it, add `ignore: [{path}]` to the family"
        )


def _by_path(saved: dict[str, Any], ignore: Sequence[str]) -> dict[str, Any]:
    return {
        path: children(value) if isinstance(value, dict) else value
        for path, value in _with_json(saved)
        if value is not None and not is_ignored(path, ignore) and not _PRETRAINING.search(path)
    }


def _lists(values: dict[str, Any], findings: Sequence[str], count: int) -> dict[str, list[str | None]]:
    lists = {path: listed_findings(value, findings) or [] for path, value in values.items()}
    if "lab" in lists:  # the public checkpoints' own name for the order of their outputs
        return {"lab": lists["lab"]}
    for path, found in lists.items():
        if len(found) > count and not _SCORES.search(path):
            # A table's header, or a configuration that was saved as text, has other entries around them.
            runs = (tuple(run) for is_finding, run in groupby(found, bool) if is_finding)
            if len(whole := {run for run in runs if len(run) == count == len(findings)}) == 1:
                lists[path] = list(whole.pop())
    # A list of another length is about something else, such as the rare findings.
    return {
        path: found
        for path, found in lists.items()
        if len(found) == count and 3 * len(set(found) - {None}) >= count
    }


def _with_json(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """Walks a value as `walk` does, but also descends into JSON strings, as found in safetensors metadata."""
    for where, inner in walk(value):
        parsed = None
        if isinstance(inner, str) and inner.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                parsed = json.loads(inner)
        yield from (
            [(dotted(path, where), inner)] if parsed is None else _with_json(parsed, dotted(path, where))
        )


def _numbers(value: object) -> list[float]:
    """Parses a saved value as up to four numbers. Returns an empty list for anything else."""
    if isinstance(value, str):
        value = re.split(r"[\sx,]+", value.strip("()[] ,"))
    with suppress(TypeError, ValueError):
        numbers = np.ravel(np.array(value.double().numpy() if isinstance(value, Tensor) else value, float))
        if not isinstance(value, bool) and len(numbers) <= 4 and np.isfinite(numbers).all():
            return list(numbers.tolist())
    return []
