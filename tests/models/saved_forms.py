"""Ways in which people save a small network, and the prediction that each has to give."""

from argparse import Namespace
from collections import OrderedDict

import numpy as np
import safetensors.torch
import torch

from tests.models import small
from tests.models.small import FINDINGS, family, part

VOLUMES = small.volumes()


def run(content, folder, file="net.pt", key=None, **fields):
    if file.endswith(".safetensors"):
        safetensors.torch.save_file(
            {name: t.contiguous().clone() for name, t in content.items()}, folder / file
        )
    else:
        torch.save(content, folder / file)
    return small.predict(family(parts=[part(file, key=key)], **fields), folder, VOLUMES)


def prefixed(prefix, state):
    return OrderedDict((prefix + key, value) for key, value in state.items())


def replaced(old, new, state):
    return {key.replace(old, new): value for key, value in state.items()}


def raptor(state, **notes):
    usual = {"arch": "test_resnet.r160_in1k", "res": 64, "lab": list(FINDINGS), "auc": np.float64(0.9)}
    return {"model": state, **usual, **notes}


def lightning(state):
    arguments = {"args": Namespace(lr=1e-3)}
    return {"state_dict": prefixed("model.", state), "epoch": 3, "hyper_parameters": arguments}


def adam(state):
    moments = {index: {"exp_avg": t * 0, "exp_avg_sq": t * 0} for index, t in enumerate(state.values())}
    return {"state": moments, "param_groups": [{"lr": 1e-3}]}


def other(state):
    return state | {"clsb": state["clsb"] + 1}
