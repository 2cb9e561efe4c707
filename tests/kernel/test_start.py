"""What is wrong from the start ends the run before any study is predicted."""

import shutil

import pytest


def assert_nothing_was_read(run):
    assert not list(run.folder.glob("*.volumes"))


def test_every_missing_checkpoint_is_named(zoo):
    plan = zoo.plan(["window", "gated"])
    for name in ("window1.pt", "gated.safetensors"):
        (zoo.weights / name).unlink()
    run = zoo.run(plan, keep_volumes=True)
    assert "window/1: window1.pt" in run.cause
    assert "gated/0: gated.safetensors" in run.cause
    assert "window0.pt" not in run.cause
    assert_nothing_was_read(run)


def test_an_unmounted_source_is_named(zoo):
    assert "dataset tester/knee-weights, which is not mounted" in zoo.run(zoo.plan(), dataset=None).cause


def test_an_unmounted_competition_is_named(zoo):
    assert "the competition is not mounted" in zoo.run(zoo.plan(), competition="elsewhere/{}").cause


def test_one_changed_byte_names_the_member(zoo):
    plan, path = zoo.plan(), zoo.weights / "window1.pt"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    run = zoo.run(plan)
    assert "window/1" in run.cause
    assert "window/0" not in run.cause
    assert run.receipt.lanes == []


@pytest.mark.parametrize(
    ("cards", "found"), [([], "found 0: no GPU"), (["Tesla P100"], "found 1: Tesla P100")]
)
def test_too_few_gpus_are_not_replaced_by_the_cpu(zoo, cards, found):
    run = zoo.run(zoo.plan(), devices=None, gpus=cards)
    assert found in run.cause
    assert run.receipt.lanes == []


def test_a_mistyped_device_is_named(zoo):
    assert "KNEEC_DEVICES has 'gpu'" in zoo.run(zoo.plan(), devices="cpu,gpu").cause


@pytest.mark.parametrize(("library", "encoding"), [("SimpleITK", "JPEG Lossless"), ("PIL", "JPEG 2000")])
def test_a_missing_decoder_shows_although_no_visible_file_needs_it(zoo, library, encoding):
    hidden = {"SimpleITK": ["SimpleITK"], "PIL": ["PIL.Jpeg2KImagePlugin"]}[library]
    assert f"cannot decode {encoding}" in zoo.run(zoo.plan(), hide=hidden).cause


def test_a_table_that_cannot_be_used_is_named_with_its_fault(zoo):
    table = zoo.data / "test_series.csv"
    table.write_text(table.read_text().replace("SeriesInstanceUID", "series", 1))
    cause = zoo.run(zoo.plan()).cause
    assert "test_series.csv" in cause and "SeriesInstanceUID" in cause


def test_right_tables_without_images_fail(zoo):
    shutil.rmtree(zoo.data / "test_series")
    (zoo.data / "test_series").mkdir()
    assert "no usable image" in zoo.run(zoo.plan()).cause
