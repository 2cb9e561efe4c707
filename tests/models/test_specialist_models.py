"""Models with fewer outputs, or with their own order of outputs."""

import pytest
import torch
from torch.utils.data import default_collate

from kneec_runtime.errors import RunError
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.training import StudyDataset, build_network
from tests.models import small
from tests.models.small import COMPETITION, FINDINGS, changed, family, gap

MENISCI = ("Lateral Meniscus", "Medial Meniscus")
TWO_OUTPUTS = small.MY_NET.replace("len(context.findings)", "2")


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    root = tmp_path_factory.mktemp("phantoms")
    return root, write_phantoms(root, COMPETITION, 3, split="train", scale=0.1, plant=True)


@pytest.mark.parametrize(
    "tested",
    [
        family(findings=MENISCI),
        family("test_vit", "slot_attention", findings=MENISCI, pooling=("max", "mean")),
        family(head="token_attention", findings=FINDINGS[::-1]),
        family(model=small.plugin(), findings=("Fracture",)),
    ],
    ids=["bag", "slot", "all twelve reversed", "plug-in"],
)
def test_training_and_a_lane_share_the_familys_order_of_findings(tested, phantoms, tmp_path):
    (root, every_label), plan = phantoms, small.plan(tested)
    dataset = StudyDataset(plan, "net", root)
    batch, labels = default_collate(list(dataset))
    wanted = [[every_label[uid][FINDINGS.index(name)] for name in tested.findings] for uid in dataset.studies]
    assert labels.tolist() == wanted == StudyDataset(plan, "net", root, every_label).labels.tolist()
    network = build_network(plan, "net").eval()
    torch.save(network.state_dict(), tmp_path / "net.pt")
    predicted = small.predict(tested, tmp_path, {tested.group: dataset.volume(0)})
    assert gap(predicted, network(batch)[0].sigmoid().detach().numpy()) < 1e-5


@pytest.mark.parametrize(
    ("declared", "notes"),
    [
        (MENISCI, {"lab": list(MENISCI[::-1])}),
        (MENISCI, {"config": {"targets": ["ACL", "MCL"]}}),
        (("ACL",), {"config": {"targets": ["MCL"]}}),
        (FINDINGS[::-1], {"labels": list(FINDINGS)}),
    ],
)
def test_a_saved_list_must_agree_with_the_declared_findings(declared, notes, tmp_path):
    tested = family(findings=declared)
    state = small.saved(tested, tmp_path)["model"]
    torch.save({"model": state, "all_findings": list(declared), **notes}, tmp_path / "net.pt")
    with pytest.raises(RunError, match="but the family declares findings"):
        small.lane(small.plan(tested), tmp_path)


@pytest.mark.parametrize(
    ("notes", "line"),
    [
        ({}, "FINDING, FINDING"),
        ({"lab": list(MENISCI)}, ", ".join(MENISCI)),
        ({"config": {"targets": list(MENISCI)}}, ", ".join(MENISCI)),
    ],
)
def test_a_checkpoint_with_fewer_outputs_names_the_line_to_add(notes, line, tmp_path):
    state = small.saved(family(findings=MENISCI), tmp_path)["model"]
    torch.save({"model": state, **notes}, tmp_path / "net.pt")
    with pytest.raises(RunError, match=rf"`findings: \[{line}\]`"):
        small.lane(small.plan(family()), tmp_path)


def test_a_plug_in_with_fewer_outputs_names_the_line_to_add(tmp_path):
    tested = family(model=small.plugin(TWO_OUTPUTS), findings=MENISCI)
    torch.save(small.saved(tested, tmp_path)["model"], tmp_path / "net.pt")
    with pytest.raises(RunError, match=r"`findings: \[FINDING, FINDING\]`"):
        small.predict(changed(tested, findings=()), tmp_path, small.volumes())
