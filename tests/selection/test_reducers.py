"""Selection under reducers that users add, and without families that buy nothing."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from kneec.base.errors import InputError
from kneec.oof.selection.selector import Selector
from tests.support.banks import bank_project, plain_primary, plain_values, set_values


@pytest.fixture
def select_under(tmp_path, monkeypatch):
    catalog = bank_project(tmp_path, [10] * 5, studies=300, seed=3)
    monkeypatch.setattr("kneec.oof.selection.rules.reducer_names", lambda: ["mine"])

    def select(transform, restore, *, weighted=False, **options):
        module = SimpleNamespace(transform=transform, restore=restore)
        monkeypatch.setitem(sys.modules, "kneec_runtime.blend.reducers.mine", module)
        return Selector(catalog, reducer="mine", weighted=weighted).select(**options)

    return select


def inverse(scores):
    return 1 / np.maximum(scores, 1e-7)


@pytest.mark.parametrize(
    ("transform", "restore"),
    [
        (lambda scores: 1 - scores, lambda mean: 1 - mean),
        (inverse, lambda mean: 1 / mean),
        (lambda scores: -inverse(scores), lambda mean: -1 / mean),
        (lambda scores: -np.log(inverse(1 - scores)), lambda mean: 1 - np.exp(mean)),
    ],
    ids=["complement", "harmonic", "negated harmonic", "noisy or"],
)
def test_the_best_pair_is_found_whichever_way_restore_runs(select_under, tmp_path, transform, restore):
    values = [plain_values(tmp_path / f"oof/f{index}.csv") for index in range(5)]
    values[0][0] = 0
    set_values(tmp_path / "oof/f0.csv", values[0])
    pairs = {
        (f"f{a}", f"f{b}"): plain_primary(
            tmp_path, restore((transform(values[a]) + transform(values[b])) / 2)
        )
        for b in range(5)
        for a in range(b)
    }
    outcome = select_under(transform, restore, cap=240)
    assert tuple(outcome.best.families) == max(pairs, key=pairs.get)
    assert outcome.fitted.primary == pytest.approx(max(pairs.values()), abs=1e-6)
    weighted = select_under(transform, restore, cap=240, weighted=True, per_finding=True)
    assert weighted.fitted.primary > max(pairs.values()) - 0.001


def test_a_restore_that_mixes_the_order_is_refused(select_under):
    with pytest.raises(InputError, match="neither keeps nor reverses"):
        select_under(np.asarray, lambda mean: np.abs(2 * mean - 1))


@pytest.mark.parametrize("per_finding", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_chosen_family_raises_the_fitted_score(tmp_path, seed, per_finding):
    catalog = bank_project(tmp_path, [1] * 6, seed=seed)
    values = {f"f{index}": plain_values(tmp_path / f"oof/f{index}.csv") for index in range(6)}
    noise = np.random.default_rng(seed).random((3, 200, 12))
    for name, own in zip(("f1", "f3", "f5"), noise, strict=True):
        values[name] = 0.15 * values[name] + 0.85 * own
        set_values(tmp_path / f"oof/{name}.csv", values[name])
    outcome = Selector(catalog, weighted=True).select(per_finding=per_finding)
    for family in outcome.best.families:
        columns = [
            sum((w * values[name][:, column] for name, w in weights.items() if name != family), np.zeros(200))
            for column, weights in enumerate(outcome.best.weights.values())
        ]
        assert plain_primary(tmp_path, np.transpose(columns)) < outcome.fitted.primary
