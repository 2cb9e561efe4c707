"""A plug-in is built from its member's saved values, and may wrap the network that was saved."""

from argparse import Namespace

import numpy as np
import pytest
import torch

from kneec_runtime.errors import RunError
from kneec_runtime.training import build_network
from tests.models import small
from tests.models.saved_forms import VOLUMES, prefixed, run
from tests.models.small import family, gap, part

CONFIGURED = """
import torch

class Net(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.frozen, self.out = torch.nn.Linear(1, width), torch.nn.Linear(width, 12)

    def forward(self, batch):
        return self.out(self.frozen(batch.present.float().sum(1, keepdim=True)))

def build(context):
    assert "model" not in context.saved
    net = Net(context.saved["cfg"].width)
    if "frozen" in context.extra_files:
        net.frozen.load_state_dict(torch.load(context.extra_files["frozen"]))
    return net
"""


def configured(folder, width, file):
    """Saves a head with its configuration, and returns the frozen layer and the right probabilities."""
    frozen, out = torch.nn.Linear(1, width), torch.nn.Linear(width, 12)
    torch.save({"model": prefixed("out.", out.state_dict()), "cfg": Namespace(width=width)}, folder / file)
    return frozen, out(frozen(torch.tensor([5.0]))).sigmoid().detach().numpy()


def test_a_plug_in_is_built_from_each_members_saved_values_and_extra_files(tmp_path):
    tested, members, expected = (
        family(model=small.plugin(CONFIGURED), parts=[part("0.pt"), part("1.pt")]),
        [],
        [],
    )
    (tmp_path / "notes.txt").write_text("not a checkpoint")
    for index, member in enumerate(tested.members):
        frozen, probabilities = configured(tmp_path, 3 + index, f"{index}.pt")
        torch.save(frozen.state_dict(), tmp_path / f"frozen{index}.pt")
        extra = (("frozen", part(f"frozen{index}.pt")), ("notes", part("notes.txt")))
        members.append(small.changed(member, extra_files=extra))
        expected.append(probabilities)
    lane = small.lane(small.plan(small.changed(tested, members=tuple(members))), tmp_path)
    assert gap(np.array(list(lane.predict(VOLUMES).probabilities.values())), np.array(expected)) < 1e-5
    assert set(lane.hashes["net/1"]) == {"1.pt", "frozen1.pt", "notes.txt"}
    with pytest.raises(RunError, match=r"2 missing: frozen\.weight"):
        small.lane(small.plan(tested), tmp_path)
    changed = small.changed(members[0], extra_files=(("frozen", part("frozen0.pt", sha256="0" * 64)),))
    with pytest.raises(RunError, match=r"frozen0\.pt has changed since it was locked"):
        small.lane(small.plan(small.changed(tested, members=(changed,))), tmp_path)


WRAPPED = """
import torch

class Wrapper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.ModuleDict({"model": torch.nn.Linear(1, 3), "out": torch.nn.Linear(3, 12)})

    def forward(self, batch):
        return self.model.out(self.model.model(batch.present.float().sum(1, keepdim=True)))

def build(context):
    return Wrapper()
"""


def unwrapped_network():
    """The weights of the network inside WRAPPED, and the probabilities that they give."""
    net = torch.nn.ModuleDict({"model": torch.nn.Linear(1, 3), "out": torch.nn.Linear(3, 12)})
    return net.state_dict(), net.out(net.model(torch.tensor([5.0]))).sigmoid().detach().numpy()


@pytest.mark.parametrize("prefix", ["", "model.", "net.", "module.model."])
def test_a_wrapper_takes_the_weights_of_the_network_inside_it(prefix, tmp_path):
    saved, expected = unwrapped_network()
    assert gap(run(prefixed(prefix, saved), tmp_path, model=small.plugin(WRAPPED)), expected) < 1e-5
    with pytest.raises(RunError, match=r"1 unexpected: \S*aux\.bias"):
        run(prefixed(prefix, saved | {"aux.bias": torch.ones(1)}), tmp_path, model=small.plugin(WRAPPED))


@pytest.mark.parametrize("raw_prefix", ["model.", "net."])
def test_a_wrapper_does_not_hide_averaged_weights(raw_prefix, tmp_path):
    (raw, _), (average, expected) = unwrapped_network(), unwrapped_network()
    saved = {"state_dict": prefixed(raw_prefix, raw) | prefixed("ema.module.", average)}
    with pytest.raises(RunError, match=r'2 different sets(?s:.*)key: "state_dict.ema"'):
        run(saved, tmp_path, model=small.plugin(WRAPPED))
    assert gap(run(saved, tmp_path, key="state_dict.ema", model=small.plugin(WRAPPED)), expected) < 1e-5


def test_without_a_checkpoint_saved_values_come_from_the_caller(tmp_path):
    plan = small.plan(family(model=small.plugin(CONFIGURED)))
    with pytest.raises(RunError, match="there is no checkpoint to read it from"):
        small.stand_ins(plan, tmp_path)
    assert build_network(plan, "net", saved={"cfg": Namespace(width=7)}).out.in_features == 7
