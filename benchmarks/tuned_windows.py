"""Compares tuned windows with dropping families alone, on models that are trained on planted phantoms.

    python -m benchmarks.tuned_windows

Four small families of nine windows are trained in three folds, and one OOF run predicts every count. `select`
then gets half the minutes of the whole ensemble, with and without `--tune-windows`. The encoders are so small
that start-up would be all of their price, so each member is priced at one second for its nine windows.

If every series showed every finding, one window would be enough and any family would score 1. So each series
shows a mark by chance, more often if the study has that finding, and more windows see more evidence.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

import kneec
from benchmarks.phantom_project import phantom_project, run_oof
from kneec.cost.estimate import estimate
from kneec.oof.scoring.bootstrap import RESAMPLES, paired_contrast
from kneec_runtime.local.phantom_pixels import render
from kneec_runtime.training import StudyDataset, build_network

FOLDS = 3
TRAINING_WINDOWS = 2
MARK_CHANCE = {0: 0.1, 1: 0.7}
"""By label, the chance that a series shows the finding's mark."""
STACK = {"recipe": "stack", "slices": [3, 2, 2, 2, 2], "span": [0.2, 0.8], "crop_mm": 130, "size": 64}
FAMILIES = {
    f"{encoder}_{head}": {
        "input": "stack",
        "encoder": f"test_{encoder}",
        "head": f"{head}_attention",
        "seconds_per_study": 1,
    }
    for encoder in ("resnet", "efficientnet")
    for head in ("window", "gated")
}


def train(plan, family, examples, epochs, seed):
    """Each step sees a few windows of each study, drawn at random."""
    torch.manual_seed(seed)
    network, loader = build_network(plan, family), DataLoader(examples, batch_size=8, shuffle=True)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=epochs * len(loader))
    for _ in range(epochs):
        for batch, labels in loader:
            some = torch.randperm(batch.images.shape[1])[:TRAINING_WINDOWS]
            logits = network(batch._replace(images=batch.images[:, some], mask=batch.mask[:, some]))
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(logits, labels).backward()
            optimiser.step()
            schedule.step()
    return network.state_dict()


def render_with_uncertain_marks(rng, knee, scan, labels):
    return render(rng, knee, scan, [int(rng.random() < MARK_CHANCE[label]) for label in labels])


def make_bank(folder, studies, epochs):
    with patch("kneec_runtime.local.phantom.render", render_with_uncertain_marks):
        spec, folds = phantom_project(folder, {"stack": STACK}, FAMILIES, studies=studies, folds=FOLDS)
    plan = spec.plan()
    dataset = StudyDataset(plan, plan.families[0].name, folder / "data", studies=folds)
    examples = dict(zip(folds, dataset, strict=True))
    for index, name in enumerate(FAMILIES):
        for fold in range(FOLDS):
            others = [examples[study] for study in folds if folds[study] != fold]
            weights = train(plan, name, others, epochs, seed=index * FOLDS + fold)
            torch.save(weights, folder / "weights" / f"{name}_{fold}.pt")
    run_oof(spec)


def compare(folder):
    spec = kneec.load_spec(folder / "whole.yaml")
    minutes = estimate(spec.plan(), spec.catalog.kaggle_profile).total
    (whole,) = kneec.score(spec.path).specs
    print(f"whole ensemble: {whole.score.primary:.4f} in {minutes:.1f} minutes")
    print("  alone:", ", ".join(f"{family.name} {family.standalone:.4f}" for family in whole.families))
    # At exactly half, two of the four families just miss the cap, which flatters tuning.
    for cap in (minutes / 2, minutes / 2 + 2):
        compare_at(spec, cap)


def compare_at(spec, cap):
    print(f"cap {cap:.1f} minutes")
    arms = []
    for sign, name in ((-1, "families alone"), (1, "tuned windows")):
        selector = kneec.Selector(spec.catalog.path, tune_windows=sign > 0)
        outcome = selector.select(cap=cap)
        arms.append((sign, outcome.held_out))
        print(
            f"{name}: cross-fitted {outcome.cross_fitted.primary:.4f}, fitted {outcome.fitted.primary:.4f}, "
            f"{outcome.best.minutes:.1f} minutes: {outcome.best.described}"
        )
    gain = paired_contrast(arms, selector.pool.bank.primary_labels, RESAMPLES, 0).primary
    print(f"cross-fitted gain of tuning, with its 95% paired interval: {gain}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=180)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--folder", type=Path, help="keeps the project here, or uses the one that is here")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if not (folder / "oof").exists():
            make_bank(folder, options.studies, options.epochs)
        compare(folder)


if __name__ == "__main__":
    main()
