"""A plug-in brings the modules that it imports, and behaves as it does under plain Python."""

import subprocess
import sys

import pytest

from kneec import load_spec
from kneec.base.git import Repository
from kneec_runtime.errors import RunError
from kneec_runtime.plan import Plan
from kneec_runtime.plugins import load_plugin
from tests.support.git import commit

RETURN = "\ndef build(context):\n    return VALUE\n"
PRIVATE = {"notes.txt": "", "train.py": "import wandb", "src/unused.py": "", ".env": "KEY=1"}

TREES = {
    "package": {
        "adapter.py": "from src.models.net import VALUE" + RETURN,
        "src/__init__.py": "",
        "src/models/__init__.py": "",
        "src/models/net.py": "from ..layers import WIDTH\nfrom . import heads\nVALUE = WIDTH + heads.DEPTH",
        "src/models/heads.py": "DEPTH = 2",
        "src/layers.py": "WIDTH = 5",
    },
    "no __init__": {"adapter.py": "import src.a.b\nVALUE = src.a.b.X" + RETURN, "src/a/b.py": "X = 7"},
    "inside a function": {
        "adapter.py": "def build(context):\n    from src import late\n    return late.X\n",
        "src/late.py": "X = 7",
    },
    "a cycle": {
        "adapter.py": "import a as first\nVALUE = first.total()" + RETURN,
        "a.py": "import b\nX = 3\ndef total(): return b.total()",
        "b.py": "import a\ndef total(): return a.X + 4",
    },
    "star": {
        "adapter.py": "from parts import *\nVALUE = one.X" + RETURN,
        "parts/__init__.py": "__all__ = ['one']",
        "parts/one.py": "X = 7",
    },
    "sys.path by pathlib": {
        "adapter.py": "import sys\nfrom pathlib import Path\nROOT = Path(__file__).resolve().parents[1]\n"
        "for name in ('other', 'common'):\n    sys.path.insert(0, str(ROOT / name))\nfrom model import VALUE"
        + RETURN,
        "../common/model.py": "from helper import VALUE",
        "../common/helper.py": "VALUE = 7",
    },
    "sys.path by os.path": {
        "adapter.py": "from inference.infer import VALUE" + RETURN,
        "inference/infer.py": "import os, sys\n"
        "sys.path.append(os.path.dirname(os.path.abspath(__file__)))\nfrom model import VALUE",
        "inference/model.py": "VALUE = 7",
    },
    "fallback": {
        "adapter.py": "try:\n    from fast import VALUE\nexcept Exception:\n    from slow import VALUE"
        + RETURN,
        "slow.py": "VALUE = 7",
    },
    "import_module": {
        "adapter.py": "import importlib\nVALUE = importlib.import_module('src.net').X" + RETURN,
        "src/net.py": "X = 7",
    },
    "a library's name": {
        "adapter.py": "import yaml, transformers\nVALUE = yaml.safe_load(transformers.X)" + RETURN,
        "transformers.py": "X = '7'",
    },
    "another encoding": {
        "adapter.py": "from old import TEXT\nVALUE = len(TEXT)" + RETURN,
        "old.py": "# coding: latin-1\r\nTEXT = 'caf\xe9 ok'\r\n".encode("latin-1"),
    },
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def family(folder, files, team="team", model="adapter.py:build", **keys):
    write(folder.path / team, files)
    return folder.family(encoder=None, head=None, model=f"{team}/{model}", seconds_per_study=1, **keys)


def plugin(folder, files, **keys):
    """As a kernel gets it: through JSON."""
    plan = family(folder, files, **keys).plan()
    return Plan.model_validate_json(plan.model_dump_json()).families[0].model.code


@pytest.mark.parametrize("name", TREES)
def test_a_tree_gives_what_python_gives_and_nothing_else_is_bundled(folder, name):
    write(folder.path / "team", PRIVATE | {"yaml/config.yaml": ""})
    code = plugin(folder, TREES[name])
    script = "import adapter; print(adapter.build(None))"
    plain = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder.path / "team")
    assert load_plugin(code)(None) == int(plain) == 7
    bundled = sorted(path.rpartition("/")[2] for path in [code.file, *(file.path for file in code.files)])
    assert bundled == sorted(path.rpartition("/")[2] for path in TREES[name])


def test_the_plug_in_itself_may_import_relatively_or_through_its_package(folder):
    assert load_plugin(
        plugin(folder, {"adapter.py": "from .net import VALUE" + RETURN, "net.py": "VALUE = 1"})
    )(0)
    files = {"src/net.py": "from src.layers import VALUE" + RETURN, "src/layers.py": "VALUE = 2"}
    assert load_plugin(plugin(folder, files, model="src/net.py:build"))(None) == 2


def test_two_trees_called_src_stay_apart(folder):
    adapter = (
        "from importlib import import_module\nimport src.early\n"
        "def build(name):\n    from src.late import X\n    return src.early.X, X, import_module(name).X\n"
    )
    functions = []
    for team in ("one", "two"):
        files = {f"src/{module}.py": f"X = {team!r}" for module in ("early", "late", "named")}
        code = plugin(folder, files | {"adapter.py": adapter}, team=team, include=[f"{team}/src/named.py"])
        functions.append(load_plugin(code))
    assert [function("src.named") for function in functions] == [("one",) * 3, ("two",) * 3]
    assert "src" not in sys.modules


def test_included_files_are_found_beside_the_code_and_from_the_working_folder(folder):
    adapter = (
        "from pathlib import Path\nFIRST = open('configs/a.yaml').read()\n"
        "def build(context):\n    return FIRST, (Path(__file__).parent / 'configs/deep/b.bin').read_bytes()\n"
    )
    secrets = {"configs/.env": "", "configs/kaggle.json": "", "configs/__pycache__/a.pyc": ""}
    files = {
        "adapter.py": adapter,
        "configs/a.yaml": "size: 3",
        "configs/deep/b.bin": b"\xff\0\r\n",
    } | secrets
    for pattern in ("team/configs", "team\\configs\\**\\*.*"):
        code = plugin(folder, files, include=[pattern])
        assert [file.path for file in code.files] == ["configs/a.yaml", "configs/deep/b.bin"]
        assert load_plugin(code)(None) == ("size: 3", b"\xff\0\r\n")
    assert "no file matches team/*.json" in family(folder, {}, include=["team/*.json"]).problem().message
    large = family(folder, {"big.pt": bytes(9 * 2**20)}, include=["team/*.pt"]).problem()
    assert "cannot include team/big.pt" in large.message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import wandb", "'wandb' is not among"),
        ("from wandb import init", "'wandb' is not among"),
        ("import src.absent", "cannot import 'src.absent': there is no such file"),
        ("from ... import x", "there is no such file"),
        ("from . import broken", "broken.py cannot be read as Python"),
    ],
)
def test_an_import_that_would_fail_is_shown_at_its_own_line(folder, line, cause):
    files = {
        "adapter.py": "import src.net" + RETURN,
        "src/net.py": f"import os\n{line}",
        "src/broken.py": "def (",
    }
    problem = family(folder, files | {"wandb/run.log": ""}).problem()
    assert cause in problem.message
    assert (problem.place.file, problem.place.line) == ("team/src/net.py", 2)


def test_the_catalog_can_excuse_an_import_that_never_runs(folder):
    files = {"adapter.py": "from net import VALUE" + RETURN, "net.py": "VALUE = 1\ndef train(): import wandb"}
    assert "unchecked_imports: [wandb]" in family(folder, files).problem().help
    assert folder.catalog(unchecked_imports=["wandb"]).plan().plugins


def test_an_error_on_import_shows_the_users_file_and_line(folder):
    code = plugin(folder, {"adapter.py": "import src.net" + RETURN, "src/net.py": "\n1 / 0"})
    with pytest.raises(RunError, match=r'File "src/net.py", line 2(.|\n)*ZeroDivisionError'):
        load_plugin(code)


def test_every_edit_changes_the_plan_and_only_one_that_can_matter_changes_the_fingerprint(folder):
    files = {
        "adapter.py": "from src import data, net\ndef read(): return data.CROP\n"
        "def build(c): return net.WIDTH",
        "src/data.py": "CROP = 140",
        "src/net.py": "WIDTH = 8",
    }
    before = plugin(folder, files, model="adapter.py:read")
    for edit, matters in [
        ({"src/data.py": '"""The crop."""\nCROP = (140)  # mm'}, False),
        ({"src/net.py": "WIDTH = 16"}, False),
        ({"adapter.py": files["adapter.py"] + " * 2"}, False),
        ({"src/data.py": "CROP = 140.0"}, True),
        ({"adapter.py": files["adapter.py"] + "\ndata.CROP = 0"}, True),
    ]:
        after = plugin(folder, files | edit, model="adapter.py:read")
        assert after.sha256 != before.sha256
        assert (after.fingerprint != before.fingerprint) == matters, edit


def test_a_revision_gives_the_tree_as_it_was_committed(folder):
    files = TREES["package"] | {"configs/a.yaml": "a"}
    before = family(folder, files, include=["team/configs/*.yaml"]).plan()
    commit(folder.path)
    write(folder.path / "team", {"src/layers.py": "WIDTH = 6", "configs/b.yaml": "b"})
    with Repository(folder.path) as repository:
        assert load_spec(folder.spec(), repository.revision("HEAD")).plan() == before != folder.plan()
