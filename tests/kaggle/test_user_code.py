"""A plug-in's tree and the catalog's wheels reach Kaggle, and nothing else of the user's folder does."""

import json
from pathlib import Path

from kneec.spec.user_code import INLINE_CODE_BYTES
from tests.kaggle.project import NET, OUTPUT, SPEC, edit
from tests.support.wheels import write_wheel

PRIVATE = "never to leave this machine"
ADAPTER = """\
import einops, scale
from src.net import build as build_net


def build(context):
    assert (einops.__version__, scale.FACTOR, len(open("src/table.txt").read())) == ("0.0.1", 2, {size})
    return build_net(context)
"""


def write_tree(table_size):
    Path("src").mkdir()
    Path("src/net.py").write_text(NET)
    Path("src/table.txt").write_text("x" * table_size)
    Path("src/train.py").write_text(f"KEY = {PRIVATE!r}")
    Path("net.py").write_text(ADAPTER.format(size=table_size))
    write_wheel(Path("wheels"), {"scale.py": "FACTOR = 2"}, "scale-1.0+local-py3-none-any.whl")
    write_wheel(
        Path("wheels"), {"einops/__init__.py": "__version__ = '0.0.1'"}, "einops-0.0.1-py3-none-any.whl"
    )
    edit("catalog.yaml", "    windows: 3\n", "    windows: 3\n    include: src/*.txt\n")
    edit("catalog.yaml", "sources:", "wheels: [wheels/*.whl]\nsources:")


def test_a_large_tree_and_wheels_go_up_as_datasets_and_run(kneec, server):
    write_tree(INLINE_CODE_BYTES)
    kneec(f"lock {SPEC}")
    listed = json.loads(kneec(f"push {SPEC} --dry-run --format json").stdout)
    assert [entry["file"] for entry in listed["code"]] == ["net.py", "src/net.py", "src/table.txt"]
    assert len(listed["metadata"]["dataset_sources"]) == 3
    assert "src/table.txt" in kneec(f"push {SPEC} --dry-run").stdout
    kneec(f"push {SPEC} --wait")
    receipt = json.loads((OUTPUT / "receipt.json").read_text())
    assert (receipt["status"], receipt["versions"]["einops"]) == ("ok", "0.0.1")
    assert len(server.received("Upload")) == 5
    assert "x" * 100 not in Path("build/first/kernel.py").read_text()
    assert not any(PRIVATE in str(request.body) for request in server.requests)


def test_a_wheel_that_is_unlocked_stops_the_push_and_a_small_tree_stays_in_the_script(kneec, server):
    write_tree(100)
    kneec(f"lock {SPEC}")
    kneec(f"build {SPEC}")
    assert Path("build/first/kernel.py").read_text().count("x" * 100) == 1
    write_wheel(Path("wheels"), {"scale.py": "FACTOR = 3"}, "scale-1.0+local-py3-none-any.whl")
    assert "has changed since it was locked" in kneec(f"push {SPEC}", 1).stderr
    write_wheel(Path("wheels"), {"other.py": ""}, "other-1.0-py3-none-any.whl")
    assert "other-1.0-py3-none-any.whl is not locked" in kneec(f"push {SPEC}", 1).stderr
    assert not server.received("Upload")
