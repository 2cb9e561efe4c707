"""What `kneec lock` records, and what it refuses."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from kneec.workflows.run.jobs import run_job
from tests.support.small_catalog import command

MY_NET = Path(__file__).parents[2] / "examples" / "plugins" / "my_net.py"


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def gpu_minutes(folder):
    return json.loads(command("plan", folder.spec_path, "--format", "json").stdout)["minutes"]["gpu"]


def test_the_command_pins_counts_and_records_geometry(folder):
    folder.train()
    result = subprocess.run([sys.executable, "-m", "kneec", "lock"], cwd=folder.path, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(b"net: locked; 2 loaded strictly")
    assert json.loads(folder.lock_path.read_text())["format"] == 1
    assert folder.locked().geometry == {
        "recipe": "stack",
        "slices": [4, 3, 3, 2, 3],
        "span": [0.1, 0.9],
        "crop_mm": 140,
        "size": 64,
        "resolution": 64,
    }
    (net,) = folder.plan().families
    for member, path in zip(net.members, sorted(folder.weights.iterdir()), strict=True):
        assert (member.checkpoint.sha256, member.checkpoint.size) == (sha256(path), path.stat().st_size)
    with FlopCounterMode(display=False) as counter:
        timm.create_model("test_resnet", num_classes=0).eval()(torch.zeros(1, 3, 64, 64))
    assert sum(net.compute.stage_gmac) == pytest.approx(counter.get_total_flops() / 2e9, rel=1e-3)
    assert folder.build().stderr == ""
    assert sha256(folder.weights / "net_f1.pt") in (folder.output / "my-spec" / "kernel.py").read_text()


def test_locking_again_loads_and_writes_nothing(folder, jobs):
    folder.train().lock()
    text, again = folder.lock_path.read_bytes(), folder.lock()
    assert (again.stdout, again.stderr, len(jobs)) == ("net: unchanged\n", "", 1)
    folder.lock_path.unlink()
    folder.lock()
    assert folder.lock_path.read_bytes() == text


def test_new_weights_get_a_new_pin_and_a_new_dataset(folder):
    folder.train().lock()
    before = folder.plan()
    assert folder.retrain("net_f1.pt").lock().stdout.endswith("; these files have new contents: net_f1.pt\n")
    assert folder.plan().members[1].checkpoint.sha256 == sha256(folder.weights / "net_f1.pt")
    assert folder.plan().mounts != before.mounts


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"head": "gated_attention"}, "head: window_attention"),
        ({"encoder": "resnet10t"}, "was saved with arch 'test_resnet'"),
        ({"resolution": 96}, "was saved with res 64"),
        ({"encoder": "no_such_net"}, "no_such_net"),
        ({"checkpoints": ["absent.pt", "net_f0.pt", "gone.pt"]}, "absent.pt, {weights}/gone.pt"),
        ({"checkpoints": "page.pt"}, "member wrong/0: page.pt is not a whole"),
    ],
)
def test_a_family_that_does_not_load_is_left_out_and_holds_up_no_other(folder, keys, cause):
    folder.train().family("wrong", **{"checkpoints": "other.pt"} | keys)
    shutil.copy(folder.weights / "net_f0.pt", folder.weights / "other.pt")
    (folder.weights / "page.pt").write_text("<html>")
    result = folder.lock()
    assert result.exit_code == 1
    assert cause.format(weights=folder.weights) in result.stderr
    assert (folder.locked("wrong"), len(folder.locked().checkpoints)) == (None, 2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda state: state.pop("clsb"), "1 missing: clsb"),
        (lambda state: state.update(extra=torch.zeros(1)), "1 unexpected: extra"),
        (lambda state: state["clsb"].fill_(torch.nan), "NaN"),
    ],
)
def test_a_failed_lock_keeps_the_former_one(folder, damage, cause):
    folder.train().lock()
    before, saved = folder.lock_path.read_bytes(), torch.load(folder.weights / "net_f1.pt")
    damage(saved["model"])
    torch.save(saved, folder.weights / "net_f1.pt")
    result = folder.lock()
    assert (result.exit_code, folder.lock_path.read_bytes()) == (1, before)
    assert "member net/1" in result.stderr
    assert cause in result.stderr


def test_a_frozen_prefix_is_found_from_the_weights_and_priced_once(folder):
    folder.train().lock()
    apart = gpu_minutes(folder)
    first, second = (torch.load(path) for path in sorted(folder.weights.iterdir()))
    frozen = tuple(f"backbone.{name}." for name in ("conv1", "bn1", "layer1"))
    second["model"] |= {key: value for key, value in first["model"].items() if key.startswith(frozen)}
    torch.save(second, folder.weights / "net_f1.pt")
    folder.lock()
    (net,) = folder.plan().families
    equal = [a == b for a, b in zip(*(member.stages for member in net.members), strict=True)]
    assert equal == [True, True, False, False, False]
    shared_seconds = sum(net.compute.stage_gmac[:2]) / 7100 + 2 * sum(net.compute.stage_traffic[:2]) / 171e9
    saved_minutes = 661 * 13 * shared_seconds / 60
    assert apart - gpu_minutes(folder) == pytest.approx(saved_minutes)


def test_one_encoder_under_heads_that_share_a_file(folder):
    heads = [{"file": "heads.pt", "key": "folds.{fold}.state_dict"}]
    keys = {"input": "slots5", "head": "token_attention", "checkpoints": heads}
    folder.family(**keys, folds=2, encoder_weights={"source": "mine", "file": "frozen.pt"}).train().lock()
    (net,) = folder.plan().families
    assert net.encoder_weights.sha256 == sha256(folder.weights / "frozen.pt")
    assert net.members[0].stages == net.members[1].stages != ()
    folder.family(**keys, folds=3, encoder_weights={"source": "mine", "file": "frozen.pt"})
    assert "`key` has changed since it was locked" in folder.build().stderr
    assert "has no '2'" in folder.lock().stderr


def test_a_plugin_has_a_price_once_locked_until_it_is_edited(folder):
    plugin = Path(shutil.copy(MY_NET, folder.path))
    folder.family(encoder=None, head=None, model="my_net.py:build").train()
    refusal = folder.build().stderr
    assert "cannot price net" in refusal and "catalog.yaml:" in refusal
    assert (folder.lock().exit_code, folder.build().exit_code) == (0, 0)
    plugin.write_text(plugin.read_text().replace('"width", 16', '"width", 8'))
    stale = folder.build()
    assert stale.exit_code == 1
    assert "net's model has changed since it was locked" in stale.stderr
    assert "of another shape" in folder.lock().stderr


def test_without_the_runtimes_libraries(folder, monkeypatch):
    folder.train().family("untrained")
    monkeypatch.setattr("kneec.workflows.lock.update.run_job", run_job)
    monkeypatch.setitem(sys.modules, "timm", None)
    result = folder.lock()
    assert (result.exit_code, folder.lock_path.exists()) == (2, False)
    assert "timm cannot be imported" in result.stderr
    assert "untrained cannot be locked, because it has no file" in result.stderr


def test_nothing_is_downloaded_that_could_not_be_loaded(folder, monkeypatch):
    folder.content["sources"]["public"] = {"dataset": "someone/weights"}
    folder.family(source="public").family("other", source="public")
    monkeypatch.setattr("kneec.kaggle.downloads.fetch", lambda *_, **__: pytest.fail("it was downloaded"))
    monkeypatch.setitem(sys.modules, "timm", None)
    result = folder.lock()
    assert (result.exit_code, result.stderr.count("timm cannot be imported")) == (2, 1)


def test_two_sets_of_weights_are_refused_with_the_line_that_settles_them(folder):
    for path in folder.train().weights.iterdir():
        raw = torch.load(path)["model"]
        torch.save({"model": raw, "ema": raw | {"clsb": raw["clsb"] + 1}}, path)
    assert 'checkpoints: [{file: "net_f{fold}.pt", key: ema}]' in folder.lock().stderr
    folder.family(checkpoints={"file": "net_f{fold}.pt", "key": "ema"}, folds=2)
    assert "took the weights under `ema`" in folder.lock().stdout


def test_extra_files_are_pinned_mounted_and_compared(folder):
    shutil.copy(MY_NET, folder.path)
    own = {"encoder": None, "head": None, "model": "my_net.py:build", "folds": 2, "checkpoints": "{fold}.pt"}
    folder.family(**own).train().family(**own, extra_files={"table": "table{fold}.txt"})
    assert "table0.txt" in folder.lock().stderr
    for fold in (0, 1):
        (folder.weights / f"table{fold}.txt").write_text(str(fold))
    assert folder.lock().exit_code == 0
    before = folder.plan()
    [(name, part)] = before.members[1].extra_files
    assert (name, part.sha256) == ("table", sha256(folder.weights / "table1.txt"))
    assert before.mounts == (part.mount,)
    old = shutil.copytree(folder.path, folder.path.with_name(f"{folder.path.name}-old"))
    (folder.weights / "table1.txt").write_text("edited")
    assert "new contents: table1.txt" in folder.lock().stdout
    assert folder.plan().mounts != before.mounts
    assert "extra_files.table sha256" in command("diff", old / "my_spec.yaml", folder.spec_path).stdout


def test_a_spec_locks_only_its_families(folder):
    folder.train().family("untrained")
    assert command("lock", folder.spec_path).exit_code == 0
    assert folder.lock("--family", "net").exit_code == 0
    assert folder.lock().exit_code == 1
    misspelt = folder.lock("--family", "nett")
    assert misspelt.exit_code == 2
    assert "did you mean 'net'?" in misspelt.stderr


def test_a_machine_without_the_weights_keeps_the_lock(folder):
    folder.train().lock()
    before = folder.lock_path.read_bytes()
    shutil.rmtree(folder.weights)
    result = folder.lock()
    assert (result.exit_code, folder.lock_path.read_bytes()) == (0, before)
    assert "kept" in result.stdout
    assert folder.plan().unpinned == ()


def test_a_new_member_is_unpinned_and_a_removed_family_is_dropped(folder):
    folder.family("old").train().lock()
    del folder.content["families"]["old"]
    folder.family(checkpoints="net_f{fold}.pt", folds=3)
    assert folder.plan().unpinned == ("net/2",)
    folder.train().lock()
    assert (folder.plan().unpinned, folder.locked("old")) == ((), None)


def test_oof_tables_are_hashed(folder, jobs):
    folder.content["families"] = {"net": {"oof": "oof_{fold}.csv", "folds": 2}}
    tables = [folder.path / "oof_0.csv", folder.path / "oof_1.csv"]
    for table in tables:
        table.write_text(table.name)
    folder.catalog().lock()
    expected = {table.name: sha256(table) for table in tables}
    assert (folder.locked().oof, jobs) == (expected, [])
    tables[0].unlink()
    tables[1].write_text("new predictions")
    folder.lock()
    assert folder.locked().oof == expected | {"oof_1.csv": sha256(tables[1])}


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 2, "new": 1}', "format"), ("<<<<<<< HEAD\n{}", "Invalid JSON"), ("", "Invalid JSON")],
)
def test_a_lock_that_cannot_be_read_is_not_ignored_or_overwritten(folder, text, cause):
    folder.lock_path.write_text(text)
    for result in (folder.build(), folder.lock()):
        assert result.exit_code == 2
        assert f"catalog.lock is not a lock that this kneec reads: {cause}" in result.stderr
    assert folder.lock_path.read_text() == text


def test_a_lock_checked_out_on_windows(folder):
    folder.train().lock()
    before = folder.plan()
    folder.lock_path.write_bytes(b"\xef\xbb\xbf" + folder.lock_path.read_bytes().replace(b"\n", b"\r\n"))
    assert folder.plan() == before
