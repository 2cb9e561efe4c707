"""`plan`, `diff` and `select` give one price for any set of families, whatever those share."""

import random

import pytest
import yaml

from kneec import estimate, load_catalog, load_spec
from kneec.diff.compare import diff_specs
from kneec.oof.selection.budget import Prices


def random_catalog(rng):
    inputs = {
        f"input{index}": {
            "recipe": "stack",
            "slices": [rng.randint(4, 20) for _ in range(5)],
            "span": [rng.choice([0, 0.1]), 0.9],
            "crop_mm": 140,
            "size": 224,
        }
        for index in range(3)
    }
    families = {}
    for index in range(8):
        encoder = rng.choice(["resnet18", "resnet50", "convnext_small"])
        optional = {
            "encoder_weights": {"source": "mine", "file": f"{encoder}.pt"},
            "seconds_per_study": rng.uniform(0.01, 1),
            "route": rng.choice(["compiled", "eager", "fp32"]),
        }
        families[f"family{index}"] = {
            "input": rng.choice(list(inputs)),
            "encoder": encoder,
            "head": "window_attention",
            "windows": rng.choice([9, 18]),
            "source": "mine",
            "checkpoints": [{"file": f"file{rng.randrange(4)}.pt", "key": f"k{index}_{m}"} for m in range(5)],
            **{key: value for key, value in optional.items() if rng.random() < 0.3},
        }
    return {"inputs": inputs, "sources": {"mine": {"local": "weights"}}, "families": families}


@pytest.mark.parametrize("seed", range(6))
def test_the_three_commands_agree(tmp_path, seed):
    rng, catalog = random.Random(seed), tmp_path / "catalog.yaml"
    catalog.write_text(yaml.safe_dump(random_catalog(rng)))
    names = [f"family{index}" for index in range(8)]
    prices = Prices(load_catalog(catalog), names)
    for _ in range(4):
        paths, costs = [tmp_path / "before.yaml", tmp_path / "after.yaml"], []
        for path in paths:
            chosen = rng.sample(range(8), rng.randint(1, 7))
            path.write_text(yaml.safe_dump({"families": [names[each] for each in chosen], "reducer": "prob"}))
            spec = load_spec(path)
            costs.append(cost := estimate(spec.plan(), spec.catalog.profile))
            quick = prices.quick(frozenset(chosen))
            assert prices.exact(frozenset(chosen)) == cost
            assert quick.minutes == pytest.approx(cost.minutes)
            assert (quick.host_gib, quick.gpu_gib) == pytest.approx((cost.host_gib, cost.gpu_gib))
        diff = diff_specs(*paths, oof=False)
        for budget, cost in zip((diff.old_budget, diff.new_budget), costs, strict=True):
            assert budget.cost.minutes == pytest.approx(cost.minutes)
            assert (budget.cost.host_gib, budget.cost.gpu_gib) == pytest.approx((cost.host_gib, cost.gpu_gib))
        assert diff.added_minutes == pytest.approx(costs[1].total - costs[0].total)
