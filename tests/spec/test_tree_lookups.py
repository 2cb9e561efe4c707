"""A plug-in's tree works with the libraries that look up its modules and functions by name."""

import pytest

from kneec_runtime.plugins import load_plugin
from tests.spec.test_code_trees import family, plugin

REGISTERED = """
import timm, torch

@timm.models.register_model
def team_net(**_):
    model = torch.nn.Identity()
    model.team = {team!r}
    return model
"""


@pytest.mark.filterwarnings("ignore:Overwriting")
def test_two_trees_may_register_a_timm_model_under_one_name(folder):
    adapter = "import timm, src.nets\ndef build(context): return timm.create_model('team_net').team"
    trees = {team: {"adapter.py": adapter, "src/nets.py": REGISTERED.format(team=team)} for team in "ab"}
    functions = [load_plugin(plugin(folder, files, team=team)) for team, files in trees.items()]
    assert [function(None) for function in functions] == ["a", "b"]


POOL = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from src.work import double

def own(value):
    return double(value) + 1

def build(context):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(double, 2).result(), pool.submit(own, 3).result()
"""


def test_a_new_process_can_import_the_tree(folder):
    files = {
        "adapter.py": POOL,
        "src/work.py": "from src.sizes import TWO\ndef double(x): return TWO * x",
    }
    assert load_plugin(plugin(folder, files | {"src/sizes.py": "TWO = 2"}))(None) == (4, 7)


USE = "sys.path.insert(0, str(Path(__file__).parent / '{}')); import crop"


@pytest.mark.parametrize(
    "code",
    [
        f"{USE.format('old')}\ndel sys.modules['crop']\n{USE.format('new')}\ndef build(_): pass",
        f"def unused():\n    {USE.format('old')}\ndef build(_):\n    {USE.format('new')}",
    ],
    ids=["imported again", "in functions"],
)
def test_a_name_that_may_mean_either_of_two_files_is_refused(folder, code):
    files = {"adapter.py": f"import sys\nfrom pathlib import Path\n{code}"}
    problem = family(folder, files | {"old/crop.py": "MM = 120", "new/crop.py": "MM = 140"}).problem()
    assert "old/crop.py" in problem.message and "new/crop.py" in problem.message


def test_the_first_of_two_files_is_kept_where_python_would_keep_it(folder):
    code = f"import sys\nfrom pathlib import Path\n{USE.format('old')}\n{USE.format('new')}\n"
    files = {"adapter.py": f"{code}def build(_): return crop.MM", "old/crop.py": "MM = 120"}
    assert load_plugin(plugin(folder, files | {"new/crop.py": "MM = 140"}))(None) == 120


@pytest.mark.parametrize("lookup", ["[eval(name)][0]", "NAMES[name]"])
def test_a_definition_that_is_looked_up_by_text_is_in_the_fingerprint(folder, lookup):
    names = "NAMES = vars()\n" if "NAMES" in lookup else ""
    code = f"{names}def build(name): return {lookup}()\ndef width(): return "
    assert len({plugin(folder, {"adapter.py": code + width}).fingerprint for width in "12"}) == 2
