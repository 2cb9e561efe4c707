"""A build is written whole or not at all, and never over someone's own files."""

import os
from pathlib import Path

import pytest

from kneec import build
from kneec.base.writing import write_file
from kneec.render.builds import built_specs
from tests.support.small_catalog import command

ALPHA, BETA = (f"families: [{name}]\nreducer: prob\n" for name in ("alpha", "beta"))


def contents(path):
    return {str(file.relative_to(path)): file.is_file() and file.read_bytes() for file in path.rglob("*")}


def test_a_build_needs_no_weights_and_says_what_is_unpinned(folder):
    folder.spec(ALPHA)
    result = folder.build()
    assert result.exit_code == 0
    assert set(contents(folder.output / "my-spec")) == {"kernel.py", "kernel-metadata.json", "plan.json"}
    assert "1 family, 2 members, 1 decode group" in result.stdout
    assert result.stderr == "note: run `kneec lock` to check and pin the weights of alpha\n"
    assert built_specs(folder.output) == {"my-spec": folder.spec_path}


def test_a_rebuild_replaces_the_folder(folder):
    build(folder.spec(ALPHA), output=folder.output)
    (folder.output / "my-spec" / "__pycache__").mkdir()
    (folder.output / "my-spec" / "plan.json").write_text('{"format": 99}')
    build(folder.spec(BETA), output=folder.output)
    build(folder.spec_path, output=folder.path / "fresh")
    assert contents(folder.output) == contents(folder.path / "fresh")


def test_one_bad_spec_stops_them_all(folder):
    build(folder.spec(ALPHA), output=folder.output)
    before = contents(folder.output)
    (folder.path / "too_slow.yaml").write_text(BETA + "cap: 1")
    (folder.path / "misspelt.yaml").write_text(BETA + "cpa: 1")
    specs = [folder.spec(BETA), folder.path / "too_slow.yaml", folder.path / "misspelt.yaml"]
    result = command("build", *specs, "-o", folder.output)
    assert (result.exit_code, contents(folder.output)) == (2, before)
    assert "too-slow does not fit" in result.stderr
    assert "unknown key 'cpa'" in result.stderr


def test_a_glob_may_name_the_catalog_and_other_settings_too(folder):
    folder.spec(ALPHA)
    (folder.path / "training.yaml").write_text("epochs: 3")
    assert command("build", folder.spec_path, folder.path / "absent.yaml", "-o", folder.output).exit_code == 2
    assert command("build", *sorted(folder.path.glob("*.yaml")), "-o", folder.output).exit_code == 0
    assert list(built_specs(folder.output)) == ["my-spec"]
    folder.catalog_path.write_text("families: {}")
    assert command("build", folder.catalog_path, "-o", folder.output).exit_code == 2


def test_two_specs_of_one_name(folder):
    (other := folder.path / "other.yaml").write_text(BETA + "name: my-spec")
    result = command("build", folder.spec(ALPHA), other, "-o", folder.output)
    assert (result.exit_code, folder.output.exists()) == (2, False)
    assert "would both be built as my-spec" in result.stderr


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("step", "at"), [("write_bytes", 1), ("write_bytes", 3), ("rename", 1), ("rename", 2)]
)
def test_a_failure_part_way_leaves_the_former_build(folder, monkeypatch, fault, step, at):
    build(folder.spec(ALPHA), output=folder.output)
    before, real, calls = contents(folder.output), getattr(Path, step), []
    folder.spec(BETA)

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == at:
            raise fault
        return real(*arguments)

    monkeypatch.setattr(Path, step, failing)
    result = folder.build()
    assert result.exit_code == (2 if isinstance(fault, OSError) else 130)
    assert contents(folder.output) == before


@pytest.mark.parametrize(
    ("built", "name"),
    [(False, "kernel.py"), (False, "kernel-metadata.json"), (True, "notes.txt"), (True, "kernel.py")],
)
def test_own_files_are_overwritten_only_by_force(folder, built, name):
    folder.spec(ALPHA)
    if built:
        folder.build()
    write_file(folder.output / "my-spec" / name, "my own work")
    before = contents(folder.output)
    result = folder.build()
    assert (result.exit_code, contents(folder.output)) == (2, before)
    assert "--force" in result.stderr
    assert folder.build("--force").exit_code == 0
    assert b"my own work" not in contents(folder.output).values()


def test_not_even_force_replaces_the_folder_of_the_spec(folder):
    (specs := folder.path / "specs").mkdir()
    (spec := specs / "specs.yaml").write_text(ALPHA + "catalog: ../catalog.yaml")
    assert command("build", spec, "-o", folder.path, "--force").exit_code == 2
    assert spec.exists()


def test_a_file_where_the_output_goes(folder):
    folder.spec(ALPHA)
    folder.output.write_text("mine")
    result = folder.build("--force")
    assert (result.exit_code, folder.output.read_text()) == (2, "mine")
    assert "is a file" in result.stderr


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == (b"text", True)
