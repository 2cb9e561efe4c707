"""Local weights become private datasets."""

import shutil
from pathlib import Path

import pytest

from kneec.kaggle.waiting import WAITS
from tests.kaggle.project import SPEC, edit, weights, write_spec
from tests.support.kaggle_server.wire import HANG_UP, answer, lose_reply, refuse


@pytest.fixture(autouse=True)
def paused(server):
    server.kernels.is_paused = True


def contents(server):
    return [list(files.values()) for source in server.sources.datasets.values() for files in source.versions]


def half_arrives(request, act):
    request.body = request.body[: len(request.body) // 2]
    act()
    return HANG_UP


def test_a_new_family_sends_only_its_own_declared_files(server, kneec):
    assert "uploading weights/alpha_f0.safetensors (" in kneec(f"push {SPEC}").stderr
    kneec(f"push {write_spec('second', 'alpha, beta')}")
    assert contents(server) == [list(weights(pattern).values()) for pattern in ("alpha*", "*/beta*")]
    assert len(server.storage.blobs) == 4
    assert not any("/" in blob.name for blob in server.storage.blobs.values()), "Kaggle skips folders"
    assert all(dataset.is_private for dataset in server.sources.datasets.values())


def test_specs_with_some_of_a_familys_members_share_its_one_dataset(server, kneec):
    for name, members in (("only_one", "{alpha: [1]}"), ("every_one", "{}")):
        Path(f"{name}.yaml").write_text(f"families: [alpha]\nreducer: prob\nmembers: {members}\n")
        kneec(f"push {name}.yaml")
        assert contents(server) == [list(weights("alpha*").values())]
    assert len(server.storage.blobs) == 2


def test_other_weights_make_another_dataset_and_leave_the_first(server, kneec):
    kneec(f"push {SPEC}")
    before = contents(server)
    # As after training anew and locking: the same file names with other hashes.
    for fold in (0, 1):
        shutil.move(f"weights/gamma_f{fold}.safetensors", f"weights/alpha_f{fold}.safetensors")
    for file in ("catalog.yaml", "catalog.lock"):
        edit(file, "gamma_f", "alpha_f")
    edit(SPEC, "alpha", "gamma")
    kneec(f"push {SPEC}")
    assert contents(server) == [*before, list(weights("alpha*").values())]
    assert len(server.sources.datasets) == 2


def test_weights_that_kaggle_has_need_not_be_on_this_machine(server, kneec):
    kneec(f"push {SPEC}")
    shutil.rmtree("weights")
    kneec(f"push {write_spec('second')}")
    assert len(server.kernels.versions) == 2


def test_a_checkpoint_named_as_an_archive_is_not_unpacked(server, kneec):
    for path in Path("weights").glob("alpha*"):
        path.rename(path.with_suffix(".pth.tar"))
    edit("catalog.yaml", "alpha_f{fold}.safetensors", "alpha_f{fold}.pth.tar")
    for fold in (0, 1):
        edit("catalog.lock", f"alpha_f{fold}.safetensors", f"alpha_f{fold}.pth.tar")
    kneec(f"push {SPEC}")
    assert len(server.kernels.versions[0].mounted) == 2


def test_the_kernel_waits_until_its_dataset_is_ready(server, kneec):
    server.sources.processing = ["NOT_YET_PERSISTED", "BLOBS_RECEIVED", *["A_NEWER_STATE"] * 7, "READY"]
    server.inject("GetDataset", None, None, refuse(404), refuse(403))
    assert "waiting for Kaggle to process" in kneec(f"push {SPEC}").stderr
    assert len(server.kernels.versions[0].mounted) == 2


@pytest.mark.parametrize(
    ("state", "words"), [("FAILED", "kaggle datasets delete"), ("REPROCESSING", "not ready")]
)
def test_a_dataset_that_never_gets_ready_starts_no_run(server, kneec, monkeypatch, state, words):
    monkeypatch.setattr(WAITS, "processing", 0)
    server.sources.processing = [state]
    assert words in kneec(f"push {SPEC}", 1).stderr
    assert server.kernels.versions == []


def test_a_broken_upload_goes_on_where_it_stopped(server, kneec):
    server.inject("Upload", half_arrives)
    kneec(f"push {SPEC}")
    assert contents(server) == [list(weights("alpha*").values())]
    assert sum(len(request.body) for request in server.received("Upload")) == sum(map(len, *contents(server)))


def test_the_next_command_resumes_an_upload_unless_it_has_expired(server, kneec):
    server.inject("Upload", None, half_arrives, *[refuse(503)] * WAITS.attempts)
    assert "could not upload weights/alpha_f1.safetensors" in kneec(f"push {SPEC}", 1).stderr
    server.clear_faults()
    del server.storage.blobs[next(iter(server.storage.blobs))]
    kneec(f"push {SPEC}")
    started = [request.fields["name"] for request in server.received("StartBlobUpload")]
    assert started == ["alpha_f0.safetensors", "alpha_f1.safetensors", "alpha_f0.safetensors"]
    assert contents(server) == [list(weights("alpha*").values())]


def test_a_file_that_changes_during_its_upload_makes_no_dataset(server, kneec):
    def training_writes(request, act):
        shutil.copy("weights/gamma_f0.safetensors", "weights/alpha_f0.safetensors")
        return act()

    server.inject("StartBlobUpload", training_writes)
    assert "changed while it was uploaded" in kneec(f"push {SPEC}", 1).stderr
    assert server.sources.datasets == {}


def test_a_dataset_is_not_created_twice_after_a_lost_reply(server, kneec):
    server.inject("CreateDataset", lose_reply)
    kneec(f"push {SPEC}")
    assert len(server.received("CreateDataset")) == len(server.kernels.versions) == 1


def test_a_dataset_can_be_refused_inside_an_http_200(server, kneec):
    server.inject("CreateDataset", answer({"status": "Error", "error": "Your private storage is full"}))
    assert "Your private storage is full" in kneec(f"push {SPEC}", 1).stderr
    assert server.kernels.versions == []
    kneec(f"push {SPEC}")


def test_an_uploaded_dataset_that_was_changed_on_kaggle_is_noticed(server, kneec):
    kneec(f"push {SPEC}")
    [dataset] = server.sources.datasets.values()
    dataset.is_private = False
    assert "has been made public" in kneec(f"push {SPEC}").stderr
    dataset.add_version({})
    assert "kaggle datasets delete" in kneec(f"push {SPEC}", 1).stderr
