"""The workflow never installs kneec by a bare name, nor with a secret in plain sight."""

import json

import pytest

from kneec.base.errors import InputError
from kneec.workflows.init.install_source import checked_source, source_of
from tests.support.git import commit, git

HOST = "example.invalid"


@pytest.mark.parametrize(
    "typed",
    [
        f"git+https://{HOST}/me/kneec@v1",
        f"git+ssh://git@{HOST}/me/kneec",
        f"https://{HOST}/k.whl",
        "./kneec",
        "vendor/k.whl",
    ],
)
def test_urls_and_paths_are_taken_as_typed(typed):
    assert checked_source(typed) == typed


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "kneec",
        "kneec==0.1",
        "kneec #/",
        "-e ./kneec",
        f"https://{HOST}/me/kneec",
        f"git@{HOST}:me/kneec.git",
        "https://[/k.whl",
        "./it's.whl",
        "./${{ github.token }}",
        "./a\nb",
    ],
)
def test_what_pip_would_look_up_by_name_or_could_not_install_is_refused(typed):
    with pytest.raises(InputError, match="--install needs"):
        checked_source(typed)


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": f"https://me:token@{HOST}/me/kneec", **GIT}, f"git+https://{HOST}/me/kneec@abc123"),
        ({"url": f"ssh://git@{HOST}/me/kneec", **GIT}, f"git+https://{HOST}/me/kneec@abc123"),
        (
            {"url": f"https://{HOST}/all", "subdirectory": "k", **GIT},
            f"git+https://{HOST}/all@abc123#subdirectory=k",
        ),
        ({"url": f"https://{HOST}/k.whl?token=1", "archive_info": {}}, f"https://{HOST}/k.whl"),
        ({"url": "file:///nowhere/k.whl", "archive_info": {}}, None),
    ],
)
def test_the_default_is_where_this_copy_came_from(record, source):
    assert source_of(json.dumps(record)) == source


def test_a_checkout_gives_the_newest_commit_that_its_remote_has(tmp_path):
    record = json.dumps({"url": tmp_path.as_uri(), "dir_info": {"editable": True}})
    pushed = commit(tmp_path)
    assert source_of(record) is None
    git(tmp_path, "remote", "add", "origin", f"git@{HOST}:me/kneec.git")
    git(tmp_path, "update-ref", "refs/remotes/origin/HEAD", pushed)
    commit(tmp_path)
    assert source_of(record) == f"git+https://{HOST}/me/kneec.git@{pushed}"
