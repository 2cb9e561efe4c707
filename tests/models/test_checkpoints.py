"""Checkpoints as people save them give one answer, and those that do not fit are refused with the cause."""

import errno
import hashlib
import json
import re
from argparse import Namespace
from collections import OrderedDict
from contextlib import nullcontext

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

from kneec_runtime.errors import RunError
from kneec_runtime.models.lane import Lane
from kneec_runtime.training import build_network
from tests.models import small
from tests.models.small import FINDINGS, family, gap, part

VOLUMES = small.volumes()


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    return small.saved(family(), folder)["model"], small.oracle(family(), folder, VOLUMES)


@pytest.fixture
def state(reference):
    return dict(reference[0])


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


FORMS = {
    "raptor": (raptor, {}),
    "bare": (dict, {}),
    "safetensors": (dict, {"file": "net.safetensors"}),
    "prefix in safetensors": (lambda s: prefixed("ema.", s), {"file": "net.safetensors", "key": "ema"}),
    "model_state_dict": (lambda s: {"model_state_dict": s, "optimizer": {"lr": 1}}, {}),
    "list of folds": (lambda s: {"folds": [{}, {"state_dict": s}]}, {"key": "folds.1.state_dict"}),
    "numbered folds": (lambda s: {0: {}, 1: {"model": s}}, {"key": "1"}),
    "DataParallel": (lambda s: prefixed("module.", s), {}),
    "compiled and parallel": (lambda s: prefixed("_orig_mod.module.", s), {}),
    "compiled encoder": (lambda s: replaced("backbone.", "backbone._orig_mod.", s), {}),
    "averaged": (lambda s: prefixed("module.", s) | {"n_averaged": torch.tensor(4)}, {}),
    "Lightning": (lightning, {}),
    "Lightning with a rule": (lightning, {"rename": (("model.", ""),)}),
    "any name and depth": (lambda s: {"run": {"best": {"net": s}}, "optimizer": adam(s)}, {}),
    "two equal sets": (lambda s: {"model": s, "best": {key: t.clone() for key, t in s.items()}}, {}),
    "two equal prefixes": (lambda s: prefixed("net.", s) | prefixed("copy.", s), {}),
    "training-only keys": (
        lambda s: prefixed("module.", s | {"aux_head.bias": s["clsb"]}),
        {"ignore": ("aux_head.",)},
    ),
    "a loss beside the network": (
        lambda s: {"state_dict": prefixed("net.", s) | {"loss.pos_weight": s["clsb"]}},
        {"ignore": ("loss.",)},
    ),
    "needless rule": (
        lambda s: prefixed("module.net.", s),
        {"rename": (("module.", ""), ("net.", ""))},
    ),
    "each key renamed once": (
        lambda s: replaced("backbone.", "encoder.", s),
        {"rename": (("encoder.", "backbone."), ("", "head."))},
    ),
    "no counters": (lambda s: {key: t for key, t in s.items() if "num_batches" not in key}, {}),
    "float64": (lambda s: {key: t.double() for key, t in s.items()}, {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_prediction(form, reference, tmp_path):
    pack, options = FORMS[form]
    assert gap(run(pack(reference[0]), tmp_path, **options), reference[1]) < 1e-5


def test_the_format_before_zip_files_loads(reference, tmp_path):
    torch.save(reference[0], tmp_path / "net.pt", _use_new_zipfile_serialization=False)
    assert gap(small.predict(family(), tmp_path, VOLUMES), reference[1]) < 1e-5


@pytest.mark.parametrize("kind", [list, np.array])
def test_lab_gives_the_order_of_the_outputs(kind, reference, tmp_path):
    state, expected = reference
    lab = kind([name.upper() for name in np.roll(FINDINGS, 1)])
    found = run(raptor(state, lab=lab), tmp_path)
    assert gap(found, np.roll(expected, -1)) < 1e-5 < 1e-2 < gap(found, expected)


def test_pooling_follows_the_finding_and_not_the_output(tmp_path):
    tested = family("test_vit", "slot_attention", pooling=("max",) + ("mean",) * 11)
    torch.save(small.saved(tested, tmp_path) | {"lab": FINDINGS[::-1]}, tmp_path / "net.pt")
    assert gap(small.predict(tested, tmp_path, VOLUMES), small.oracle(tested, tmp_path, VOLUMES)) < 1e-5


REFUSED = {
    "arch 'resnet18', but the family declares encoder 'test_resnet'": lambda s: raptor(s, arch="resnet18"),
    "res 384, but the family declares resolution 64": lambda s: raptor(s, res=384),
    "these are not the findings": lambda s: raptor(s, lab=[*FINDINGS[:-1], FINDINGS[0]]),
    "1 missing: clsb": lambda s: {key: t for key, t in s.items() if key != "clsb"},
    "1 unexpected: backbone.fc.bias": lambda s: s | {"backbone.fc.bias": torch.zeros(2)},
    "clsb is [11], not [12]": lambda s: s | {"clsb": torch.zeros(11)},
    "declare `head: gated_attention`": lambda s: s | {"gate.weight": s["clsb"], "gate.bias": s["clsb"]},
    '`rename: {"encoder.": "backbone."}` supplies': lambda s: replaced("backbone.", "encoder.", s),
    "add `ignore: [aux.]`": lambda s: s | {"aux.bias": s["clsb"]},
    "1 unexpected: temperature": lambda s: prefixed("model.", s) | {"temperature": torch.ones(1)},
    "which both become clsb": lambda s: s | {"module.clsb": s["clsb"]},
    "holds no state dictionary here, only epoch": lambda s: {"epoch": 3},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_checkpoint_that_does_not_fit_is_refused(cause, state, tmp_path):
    with pytest.raises(RunError, match=rf"(?s)member net/0: net\.pt .*{re.escape(cause)}"):
        run(REFUSED[cause](state), tmp_path)


def other(state):
    return state | {"clsb": state["clsb"] + 1}


TWO_SETS = {
    "ema": lambda raw, ema: {"model": raw, "ema": ema},
    "callbacks.swa.state": lambda raw, ema: {"state_dict": raw, "callbacks": {"swa": {"state": ema}}},
    "model_ema": lambda raw, ema: {
        "state_dict": prefixed("model.", raw) | prefixed("model_ema.module.", ema)
    },
    "ema.ema_model": lambda raw, ema: {
        "model": raw,
        "ema": prefixed("ema_model.", ema) | {"step": raw["clsb"]},
    },
    "teacher": lambda raw, ema: prefixed("student.", raw) | prefixed("teacher.", ema),
    "swa": lambda raw, ema: raw | prefixed("swa.", ema),
}


@pytest.mark.parametrize("key", TWO_SETS)
def test_two_different_sets_need_a_key(key, reference, tmp_path):
    state, expected = reference
    content = TWO_SETS[key](other(state), state)
    file = "net.safetensors" if key in ("teacher", "swa") else "net.pt"
    with pytest.raises(RunError, match=rf"(?s)holds 2 different sets .*{key}`.*checkpoints: \[\{{file: "):
        run(content, tmp_path, file)
    assert gap(run(content, tmp_path, file, key), expected) < 1e-5


@pytest.mark.parametrize(
    "average",
    [
        lambda s: {key: t for key, t in s.items() if "running" not in key},
        lambda s: s | {"decay": torch.ones(1)},
        lambda s: {"shadow_params": list(s.values())},
    ],
)
def test_an_average_that_would_not_load_is_not_passed_over(average, state, tmp_path):
    with pytest.raises(RunError, match="holds 2 different sets"):
        run({"model": state, "ema": average(other(state))}, tmp_path)


def parameters(state):
    return {key: t for key, t in state.items() if not re.search("running_|num_batches", key)}


AVERAGES = {
    "by name": lambda raw, ema: {"model": raw, "ema": prefixed("module.", parameters(ema))},
    "without the frozen": lambda raw, ema: {"model": raw, "ema": {"shadow": {"clsb": ema["clsb"]}}},
    "torch_ema": lambda raw, ema: {
        "state_dict": prefixed("net.", raw),
        "ema": {"decay": 0.99, "shadow_params": list(parameters(ema).values()), "collected_params": None},
    },
    "flat and without dots": lambda raw, ema: {
        "state_dict": prefixed("model.", raw) | prefixed("ema.", replaced(".", "", parameters(ema)))
    },
}


@pytest.mark.parametrize("form", AVERAGES)
def test_an_average_without_buffers_takes_those_of_the_raw_weights(form, reference, tmp_path):
    state, expected = reference
    assert gap(run(AVERAGES[form](other(state), state), tmp_path, key="ema"), expected) < 1e-5


def test_an_average_is_completed_only_where_that_is_unambiguous(reference, tmp_path):
    state, expected = reference
    shifted = {key: t + 1 if key.endswith("running_mean") else t for key, t in state.items()}
    listed = list(parameters(state).values())
    folds = [{"model": shifted}, {"model": other(state), "ema": listed}]
    assert gap(run(folds, tmp_path, key="1.ema"), expected) < 1e-5
    with pytest.raises(RunError, match="several sets that could supply them"):
        run({"last": state, "best": shifted, "ema": listed}, tmp_path, key="ema")
    for key, incomplete in (("ema", listed[1:]), ("fold1", {"clsb": state["clsb"]})):
        with pytest.raises(RunError, match="does not fit"):
            run({"model": state, key: incomplete}, tmp_path, key=key)


def test_the_outer_of_two_nested_sets_is_chosen_with_ignore(reference, tmp_path):
    state, expected = reference
    content = state | prefixed("ema.", other(state))
    with pytest.raises(RunError, match=re.escape("`ignore: [ema.]`")):
        run(content, tmp_path)
    assert gap(run(content, tmp_path, ignore=("ema.",)), expected) < 1e-5


ROLLED = [str(name) for name in np.roll(FINDINGS, 1)]


@pytest.mark.parametrize(
    "beside",
    [
        {"labels": ROLLED, "rare": ROLLED[:3]},
        {"cfg": Namespace(data={"target_cols": tuple(ROLLED)})},
        {"meta": json.dumps({"label2id": {name: ROLLED.index(name) for name in FINDINGS}})},
        {"lab": ROLLED, "hardest_first": sorted(ROLLED)},
        {"cfg": yaml.dump({"lr": 0.1, "targets": ROLLED, "weight": dict.fromkeys(FINDINGS, 1.0)})},
        {"args": repr(Namespace(lr=0.1, targets=ROLLED, rare=ROLLED[:3]))},
        {"columns": ["StudyInstanceUID", *ROLLED, "fold"]},
        {"buffer": "".join(ROLLED).encode()},
        {"classes": {name: number for number, name in enumerate(ROLLED, 1)}},
        {"tasks": [{"name": name} for name in ROLLED], "best": [(name, 0.9) for name in sorted(ROLLED)]},
    ],
)
def test_a_list_of_findings_is_known_by_its_contents(beside, reference, tmp_path):
    state, expected = reference
    assert gap(run({"state_dict": state, **beside}, tmp_path), np.roll(expected, -1)) < 1e-5


@pytest.mark.parametrize("text", [json.dumps(ROLLED), ",".join(ROLLED), json.dumps({"cfg": {"y": ROLLED}})])
def test_safetensors_metadata_may_list_the_findings(text, reference, tmp_path):
    state, expected = reference
    safetensors.torch.save_file(state, tmp_path / "net.safetensors", {"about": text})
    found = small.predict(family(parts=[part("net.safetensors")]), tmp_path, VOLUMES)
    assert gap(found, np.roll(expected, -1)) < 1e-5


def test_a_list_in_the_wrapper_of_another_set_applies_unless_it_is_ignored(reference, tmp_path):
    state, expected = reference
    content = {"model": {"state_dict": other(state), "labels": ROLLED}, "ema": {"state_dict": state}}
    assert gap(run(content, tmp_path, key="ema"), np.roll(expected, -1)) < 1e-5
    assert gap(run(content, tmp_path, key="ema", ignore=("model.labels",)), expected) < 1e-5


def test_each_member_of_a_file_has_its_own_list(reference, tmp_path):
    state, expected = reference
    content = {
        "a": {"model": other(state), "labels": list(FINDINGS)},
        "b": {"model": state, "labels": ROLLED},
    }
    assert gap(run(content, tmp_path, key="b"), np.roll(expected, -1)) < 1e-5


@pytest.mark.parametrize(
    "beside",
    [
        {"mean": [0.2, 0.3, 0.4], "std": 0.5},
        {
            "cfg": Namespace(img_mean=np.array([0.2, 0.3, 0.4]), img_std=(0.5,) * 3),
            "auc": {"mean": 0.9, "std": 0.1},
        },
        {"aug": {"normalize": {"mean": "51, 76.5, 102", "std": torch.full((3, 1, 1), 127.5)}}},
    ],
)
def test_a_saved_mean_and_std_are_honoured(beside, reference, tmp_path):
    state, usual = reference
    expected = run(state | {"mean": torch.tensor([0.2, 0.3, 0.4]), "std": torch.tensor([0.5])}, tmp_path)
    assert gap(run({"model": state, **beside}, tmp_path), expected) < 1e-5 < 1e-3 < gap(expected, usual)


CONTRADICTIONS = {
    "cfg.img_size": {"cfg": Namespace(img_size=224)},
    "hparams.data.image_size": {"hparams": {"data": {"image_size": [64, 96]}}},
    "input_size": {"input_size": 48},
    "backbone": {"backbone": "convnext_tiny.fb_in22k"},
    "cfg.crop_mm": {"cfg": {"crop_mm": 160}},
    "mean": {"mean": [0.1, 0.2, 0.3]},
    "cfg.mean": {"cfg": {"mean": 0.91, "std": 0.01}},
    "age.mean": {"age": {"mean": 40.0, "std": 12.0}},
    "names": {"labels": list(FINDINGS), "names": ROLLED},
    "targets": {"targets": [*FINDINGS[:-2], "Bruise", "Break"]},
}


@pytest.mark.parametrize("path", CONTRADICTIONS)
def test_a_contradiction_names_the_line_that_settles_it(path, reference, tmp_path):
    state, expected = reference
    content = {"model": state, **CONTRADICTIONS[path]}
    with pytest.raises(RunError, match=re.escape(f"`ignore: [{path}]`")):
        run(content, tmp_path)
    assert gap(run(content, tmp_path, ignore=(path,)), expected) < 1e-5


def test_settings_that_agree_change_nothing(reference, tmp_path):
    state, expected = reference
    config = {"input_size": (3, 64, 64), "data": {"img_size": 48}, "model": "my net", "batch_size": 8}
    config |= {"val": {"image_size": 0, "res": 0.93}}
    pretraining = {"input_size": (3, 160, 160), "mean": (0.5,) * 3, "std": (0.5,) * 3}
    assert gap(run({"model": state, "cfg": config, "pretrained_cfg": pretraining}, tmp_path), expected) < 1e-5


@pytest.mark.parametrize(("failures", "passes"), [(2, True), (3, False)])
def test_a_file_is_read_again_after_an_error(failures, passes, reference, tmp_path, monkeypatch):
    errors, hashed = [OSError(errno.EIO, "Input/output error")] * failures, hashlib.file_digest

    def falter(*arguments):
        if errors:
            raise errors.pop()
        return hashed(*arguments)

    monkeypatch.setattr(hashlib, "file_digest", falter)
    with nullcontext() if passes else pytest.raises(RunError, match=r"cannot be read: .*Input/output"):
        assert gap(run(reference[0], tmp_path), reference[1]) < 1e-5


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


def test_an_absent_key_lists_what_is_there(state, tmp_path):
    with pytest.raises(RunError, match=r"has no '2' for key 'folds\.2'; the entries at that level are 0, 1"):
        run({"folds": [state, state]}, tmp_path, key="folds.2")


@pytest.mark.parametrize("file", ["net.pt", "net.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_refused(file, share, state, tmp_path):
    run(state, tmp_path, file)
    data = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(data[: int(len(data) * share)])
    with pytest.raises(RunError, match=f"member net/0: {file} is not a whole"):
        small.predict(family(parts=[part(file)]), tmp_path, VOLUMES)


def test_one_changed_byte_fails_naming_the_member(tmp_path):
    files = small.stand_ins(small.plan(family(parts=[part("a.pt"), part("b.pt")])), tmp_path).values()
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    plan = small.plan(family(parts=[part(file, sha256=sha256) for file, sha256 in hashes.items()]))
    assert small.lane(plan, tmp_path).hashes["net/1"] == {"b.pt": hashes["b.pt"]}
    data = bytearray((tmp_path / "b.pt").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "b.pt").write_bytes(data)
    with pytest.raises(RunError, match=r"member net/1: b\.pt has changed since it was locked"):
        small.lane(plan, tmp_path)


def test_a_file_that_is_saved_again_between_hashing_and_loading_is_refused(state, tmp_path, monkeypatch):
    run(state, tmp_path, "net.pt")
    hashed = hashlib.file_digest

    def hash_then_save(*arguments):
        digest = hashed(*arguments)
        torch.save({key: value * 2 for key, value in state.items()}, tmp_path / "net.pt")
        return digest

    monkeypatch.setattr(hashlib, "file_digest", hash_then_save)
    with pytest.raises(RunError, match=r"member net/0: net\.pt was written to while it was being read"):
        small.predict(family(parts=[part("net.pt")]), tmp_path, VOLUMES)


def test_encoders_in_files_named_like_the_heads_are_told_apart(tmp_path):
    families = [
        family(name=name, parts=[part("w.pt")], encoder_weights=small.changed(part("w.pt"), source=name))
        for name in ("one", "two")
    ]
    plan = small.plan(*families)
    paths = {each: tmp_path / each.source / each.file for each in plan.parts}
    small.write_stand_ins(plan, paths)
    lane = Lane(plan, paths, small.device())
    assert gap(*lane.predict(VOLUMES).probabilities.values()) > 1e-2
    assert set(lane.hashes["one/0"]) == {"one/w.pt", "mine/w.pt"}


@pytest.mark.parametrize("file", ["heads.pt", "heads.safetensors"])
def test_stand_ins_take_the_declared_form_and_are_reproducible(file, tmp_path):
    parts = [part(file, key=f"folds.{fold}.state_dict") for fold in (0, 1)]
    tested = family(parts=parts, rename=(("net.encoder.", "backbone."), ("net.", "")))
    plan = small.plan(tested)
    for folder in ("a", "b"):
        small.stand_ins(plan, tmp_path / folder)
    assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
    first, second = small.lane(plan, tmp_path / "a").predict(VOLUMES).probabilities.values()
    assert gap(second, small.oracle(tested, tmp_path / "a", VOLUMES, 1)) < 1e-5 < 1e-2 < gap(first, second)


@pytest.mark.parametrize(
    ("tested", "cause"),
    [
        (family("test_resnt"), "did you mean 'test_resnet'"),
        (family("test_vit", resolution=70), "use a multiple of 16"),
        (family(head="slot_attention", options={"features": "cls_mean_focal"}), "needs a slot head on a"),
    ],
)
def test_an_encoder_that_cannot_be_built_names_its_family(tested, cause, state, tmp_path):
    torch.save(state, tmp_path / "net.pt")
    with pytest.raises(RunError, match=f"family net: .*{cause}"):
        small.lane(small.plan(tested), tmp_path)
