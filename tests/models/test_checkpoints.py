"""Checkpoints as people save them give one answer, and those that do not fit are refused with the cause."""

import errno
import hashlib
import re
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from kneec_runtime.errors import RunError
from kneec_runtime.models.lane import Lane
from tests.models import small
from tests.models.saved_forms import VOLUMES, adam, lightning, prefixed, raptor, replaced, run
from tests.models.small import FINDINGS, family, gap, part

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
