"""Datasets, models and kernel outputs that are on Kaggle already."""

import hashlib
import shutil
from pathlib import Path

import pytest

from kneec.base.errors import CheckError
from kneec.kaggle.downloads import fetch
from kneec_runtime.plan import Mount
from tests.kaggle.project import SPEC, use_source, weights, write_spec
from tests.support.kaggle_server.server import USER
from tests.support.kaggle_server.wire import cut_reply, refuse

PLACES = {"dataset": "other/knee-v1", "model": "other/knee/pytorch/base/2", "kernel": "other/knee-training"}
every_kind = pytest.mark.parametrize("kind", PLACES)


def publish(server, kind, files, **access):
    service = server.kernels if kind == "kernel" else server.sources
    getattr(service, f"add_{kind}")(PLACES[kind], files, **access)
    owner, slug = PLACES[kind].split("/", 1)
    return Mount(kind=kind, owner=owner, slug=slug)


def test_lock_downloads_and_pins_private_sources_which_push_only_mounts(server, kneec):
    server.kernels.is_paused, server.page_size = True, 1
    for kind, source, pattern in zip(
        PLACES, ("mine", "second", "third"), ("alpha*", "*/beta*", "gamma*"), strict=True
    ):
        publish(server, kind, {"README.md": b"", **weights(pattern)}, private=True, shared_with=[USER])
        use_source(f"{kind}: {PLACES[kind]}", source)
    from_local_files = Path("catalog.lock").read_text()
    Path("catalog.lock").unlink()
    shutil.rmtree("weights")

    kneec("lock")
    assert Path("catalog.lock").read_text() == from_local_files
    assert len(server.received("Download")) == 6
    kneec("lock")
    assert len(server.received("Download")) == 6, "the second time they come from the cache"

    kneec(f"push {write_spec('second', 'alpha, beta, gamma')}")
    assert len(server.kernels.versions[-1].mounted) == 9
    assert not server.received("StartBlobUpload") and not server.received("CreateDataset")


@every_kind
def test_a_source_that_is_not_shared_is_named(server, kneec, kind):
    publish(server, kind, weights("alpha*"), private=True)
    use_source(f"{kind}: {PLACES[kind]}")
    assert f"the {kind} {PLACES[kind]} does not exist" in kneec(f"lock {SPEC}", 1).stderr
    assert f"the {kind} {PLACES[kind]} does not exist" in kneec(f"push {SPEC}", 1).stderr
    assert not server.received("SaveKernel")


@every_kind
def test_a_missing_file_and_a_wrong_size_stop_the_push(server, kneec, kind):
    publish(server, kind, {"alpha_f0.safetensors": b"short", "alpha_f1.safetensor": b""})
    use_source(f"{kind}: {PLACES[kind]}, local: weights")
    said = kneec(f"push {SPEC}", 1).stderr
    assert "has 5 bytes, but was locked with" in said and f"kneec lock {SPEC}" in said
    assert "has no alpha_f1.safetensors" in said and "did you mean 'alpha_f1.safetensor'" in said
    assert not server.received("SaveKernel") and not server.received("StartBlobUpload")


def test_a_named_dataset_of_ones_own_is_never_created_from_its_local_copy(server, kneec):
    use_source("dataset: knee-v1, local: weights")
    assert f"{USER}/knee-v1 does not exist" in kneec(f"push {SPEC}", 1).stderr
    assert not server.received("StartBlobUpload")


def test_a_model_of_an_unknown_framework_is_bad_input(kneec):
    use_source("model: other/knee/pytroch/base/2")
    assert "did you mean 'pytorch'" in kneec(f"push {SPEC}", 2).stderr


@every_kind
def test_a_public_source_needs_no_account(server, monkeypatch, kind):
    monkeypatch.delenv("KAGGLE_KEY")
    assert fetch(publish(server, kind, {"deep/a.pt": b"weights"}), "deep/a.pt").read_bytes() == b"weights"


@pytest.mark.parametrize("kind", ["dataset", "kernel"])
def test_a_new_version_is_downloaded_but_a_pinned_copy_is_not(server, kind):
    mount = publish(server, kind, {"a.pt": b"first"})
    assert fetch(mount, "a.pt").read_bytes() == b"first"
    publish(server, kind, {"a.pt": b"later"})
    assert fetch(mount, "a.pt").read_bytes() == b"later"
    server.requests.clear()
    assert fetch(mount, "a.pt", sha256=hashlib.sha256(b"first").hexdigest()).read_bytes() == b"first"
    assert server.requests == []


def test_a_download_that_is_cut_short_or_damaged_in_the_cache_is_made_again(server):
    mount = publish(server, "dataset", {"a.pt": b"weights" * 100})
    server.inject("Download", cut_reply, refuse(503))
    copy = fetch(mount, "a.pt")
    assert copy.read_bytes() == b"weights" * 100
    copy.write_bytes(b"damaged")
    assert fetch(mount, "a.pt").read_bytes() == b"weights" * 100


def test_a_file_that_comes_zipped_is_unzipped_but_a_zip_is_not(server):
    mount = publish(server, "dataset", {"a.pt": b"weights", "b.zip": b"an archive of the user's"})
    assert fetch(mount, "b.zip").read_bytes() == b"an archive of the user's"
    server.sources.zips_downloads = True
    assert fetch(mount, "a.pt").read_bytes() == b"weights"
    with pytest.raises(CheckError, match=r"has no c\.pt"):
        fetch(mount, "c.pt")
