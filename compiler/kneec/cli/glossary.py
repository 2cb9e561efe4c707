"""Definitions of kneec's own terms. Each command's help ends with those that it uses."""

import re
import textwrap

import click

TERMS = {
    "catalog": "The YAML file that describes your models, their inputs and their weights.",
    "spec": "A short YAML file that names the models of one ensemble and says how to average them.",
    "kernel": "The single Python script that kneec builds from a spec and that runs on Kaggle.",
    "family": "Models that share an input and an architecture, such as the five folds of one training run.",
    "member": "One checkpoint of a family.",
    "finding": "One of the conditions that the competition asks you to predict, such as ACL.",
    "window": "Three neighbouring MRI slices, which a model sees as one image.",
    "decode group": "The families that share one input, whose DICOM files are therefore decoded only once.",
    "lane": "A worker process that runs every model on its share of the studies, usually one for each GPU.",
    "phantom": "A generated MRI study, for trying things without the competition's data.",
    "OOF": "Out-of-fold: each training study is predicted by the model that did not train on it.",
    "reference": "A table of labels that the catalog names, against which predictions are scored.",
    "cross-fitted": "Scored on each fold with the ensemble that was chosen on the other folds.",
    "cap": "The most minutes that you allow an ensemble to take on the hidden test set.",
    "slow day": "A run at the slowest speed that Kaggle has been seen to give. A submission must finish in "
    "time even then.",
    "profile": "A file with one machine's timings, from which run times are estimated.",
    "receipt": "The record that a run writes of which weights it loaded, what it did and how long it took.",
    "ledger": "The file beside the catalog that records each of your pushes to Kaggle and its score.",
}
_WIDTH = 76


def glossary_for(command: click.Command) -> str | None:
    """Returns the "Terms" section of a command's help, or None if the help uses none of them."""
    texts = [command.help, *(getattr(parameter, "help", None) for parameter in command.params)]
    words = " ".join(re.findall(r"[a-z_-]+", " ".join(filter(None, texts)).lower()))
    words = f" {words} ".replace("families", "family")
    used = [term for term in TERMS if any(f" {term.lower()}{plural} " in words for plural in ("", "s"))]
    if not used:
        return None
    indent = max(map(len, used)) + 4
    entries = (
        textwrap.fill(f"  {term}".ljust(indent) + TERMS[term], _WIDTH, subsequent_indent=" " * indent)
        for term in used
    )
    return "\n".join(["\b", "Terms:", *entries])
