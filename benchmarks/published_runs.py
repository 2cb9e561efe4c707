"""Compares the built-in profile with the timings that competitors published. It times nothing.

    python -m benchmarks.published_runs

The first table fits the two general rates to the encoders whose speed on a T4 is known, so its errors are
those of a fit. The second prices whole runs on two T4s, and no rate was fitted to any of them. Each run is
modelled as a kneec plan with the same encoders and number of images, on 1,300 studies.
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from kneec.base.files import DATA
from kneec.cost.estimate import estimate
from kneec.spec.catalog import built_in_profile
from kneec.spec.spec import load_spec

STUDIES = 1300
COATNET = "coatnet_rmlp_2_rw_384"

# Milliseconds an image in fp16, at each encoder's resolution. The first five are from
# claverru/knee-abnormality, whose resolution is taken to be 224 px; the last is from a competitor's log.
PUBLISHED_RATES = {
    ("resnet50", 224): 1.098,
    ("convnext_tiny", 224): 1.445,
    ("nextvit_small", 224): 1.472,
    ("focalnet_tiny_srf", 224): 1.683,
    ("efficientvit_b2", 224): 1.249,
    (COATNET, 384): 1000 / 42.9,
}


@dataclass(frozen=True)
class PublishedRun:
    name: str
    minutes: float
    encoders: tuple[str, ...]
    """One for each model that was run."""
    resolution: int
    slices: tuple[int, ...]
    """The slices read from each of five series."""
    images: int
    """The images that each model encoded for a study."""


# Seventh place encodes about 28 windows of each series, once whole and once for each of its 13 zoomed views.
# Weighted by how often each kind of series is present, that makes 16.6 views a study.
_SEVENTH = {"resolution": 384, "slices": (30,) * 5, "images": round(16.6 * 28)}
_SEVENTH_ENCODERS = ("tf_efficientnetv2_s", "tf_efficientnetv2_s", "convnext_small", "convnext_tiny")
_FOURTH = {"resolution": 384, "slices": (18, 14, 12, 8, 12), "images": 62}
RUNS = (
    # ilyakolbafk/rsna-knee-abnormality-detection-4th-place, which takes up to 64 windows
    PublishedRun("Fourth place: ten CoAtNet-2 members", 138, (COATNET,) * 10, **_FOURTH),
    PublishedRun("Fourth place: one of them", 30, (COATNET,), **_FOURTH),
    # TianK003/RSNA-KneeMRI-kaggle-competition: the median of 5.6, 6.2 and 7.5 s a study
    PublishedRun(
        "Four CoAtNet-2 passes of 94 windows",
        6.2 * STUDIES / 60,
        (COATNET,) * 4,
        384,
        (27, 21, 18, 12, 18),
        94,
    ),
    # SongqiZhou/rsna-knee-abnormality-detection-7th-place
    PublishedRun("Seventh place: four CNNs on every slice", 150, _SEVENTH_ENCODERS, **_SEVENTH),
    PublishedRun("Seventh place: its ConvNeXt-S alone", 36, ("convnext_small",), **_SEVENTH),
    # huanghoujing/kaggle_rsna2026_knee: 16 slices of each of 5.5 series
    PublishedRun("Efficiency, third: one ResNet-50", 285 / 60, ("resnet50",), 288, (18, 18, 18, 17, 17), 88),
)


def encoder_work():
    """The GMAC and the GB of traffic an image of each encoder with a published rate."""
    listed = json.loads((DATA / "encoders.json").read_bytes())["encoders"]
    rows = [(listed[name], (size / listed[name]["resolution"]) ** 2) for name, size in PUBLISHED_RATES]
    return np.array([(row["gmac"] * area, row["traffic_values"] * area * 2 / 1e9) for row, area in rows])


def fit_rates():
    """The GMAC and GB a second with the least squared error in log time, which weighs encoders equally."""
    work, seconds = encoder_work(), np.array(list(PUBLISHED_RATES.values())) / 1000

    def log_errors(gmac_per_gb):
        return np.log(work @ (1, gmac_per_gb) / seconds)

    # For a given ratio of the rates, the best scale is the one that centres the errors.
    gmac_per_gb = min(np.geomspace(1, 1000, 2000), key=lambda ratio: log_errors(ratio).var())
    gmac_per_second = np.exp(log_errors(gmac_per_gb).mean())
    return gmac_per_second, gmac_per_second / gmac_per_gb


def planned_cost(run, folder):
    """What `kneec plan` says of a spec that does the run's work."""
    # A stack cannot give more windows than it has slices, so the count is set after the spec is checked.
    family = {"input": "volume", "resolution": run.resolution, "head": "window_attention", "source": "mine"}
    catalog = {
        "inputs": {
            "volume": {
                "recipe": "stack",
                "slices": list(run.slices),
                "span": [0, 1],
                "crop_mm": 140,
                "size": 336,
            }
        },
        "sources": {"mine": {"local": "weights"}},
        "families": {
            f"model{index}": family | {"encoder": encoder, "checkpoints": f"model{index}.pt"}
            for index, encoder in enumerate(run.encoders)
        },
    }
    (folder / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    (folder / "published.yaml").write_text("families: all\nreducer: prob\n")
    plan = load_spec(folder / "published.yaml").plan()
    families = tuple(family.model_copy(update={"windows": run.images}) for family in plan.families)
    return estimate(plan.model_copy(update={"families": families}), built_in_profile(), STUDIES)


def print_encoders():
    profile = built_in_profile()
    print("The best fit is {:,.0f} GMAC and {:.0f} GB a second.\n".format(*fit_rates()))
    print("| Encoder | GMAC | GB moved | Published ms | By the general rates | Error |\n" + "|---" * 6 + "|")
    for ((name, size), published), (gmac, gb) in zip(PUBLISHED_RATES.items(), encoder_work(), strict=True):
        modelled = 1000 * (gmac / profile.gmac_per_second.value + gb / profile.traffic_gb_per_second.value)
        print(
            f"| `{name}` at {size} | {gmac:.1f} | {gb:.2f} | {published:.2f} | {modelled:.2f} "
            f"| {modelled / published - 1:+.0%} |"
        )


def print_runs():
    print("\n| Run on two T4s | Published min | Planned | Error | Slow day |\n" + "|---" * 5 + "|")
    errors = []
    with tempfile.TemporaryDirectory(prefix="kneec-") as folder:
        for run in RUNS:
            cost = planned_cost(run, Path(folder))
            errors.append(cost.total / run.minutes - 1)
            print(
                f"| {run.name} | {run.minutes:.1f} | {cost.total:.1f} | {errors[-1]:+.0%} | {cost.slow:.1f} |"
            )
    print(f"\nThe median absolute error is {statistics.median(map(abs, errors)):.0%}.")


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    print_encoders()
    print_runs()


if __name__ == "__main__":
    main()
