"""Whatever was saved beside the weights loads as plain values, and no code from the file runs."""

import collections
import copy
import dataclasses
import enum
import io
import os
import sys
import types
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import unpack

FORMATS = [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}]


def reloaded(content, **options):
    file = io.BytesIO()
    torch.save(content, file, **options)
    file.seek(0)
    return unpack(file, "net.pt")


class Pool(enum.Enum):
    MEAN = "mean"


@dataclasses.dataclass
class Config:
    width: int
    pool: Pool


@dataclasses.dataclass(slots=True)
class Slotted:
    depth: int


class EasyDict(dict):
    def __init__(self, **values):
        super().__init__(values)
        self.__dict__.update(values)


@pytest.mark.parametrize("options", FORMATS)
def test_objects_become_records_and_plain_values(options):
    cyclic = Namespace(items=3)
    cyclic.parent = cyclic
    found = reloaded(
        {
            "args": Namespace(lr=0.1, out=Path("runs/a"), inner=types.SimpleNamespace(size=(4, 4))),
            "config": Config(8, Pool.MEAN),
            "slotted": Slotted(2),
            "easy": EasyDict(model=EasyDict(name="resnet18")),
            "log": collections.defaultdict(list, auc=[np.float32(0.5)]),
            "counts": collections.Counter("aab"),
            "torch": torch.__version__,
            "others": [{1, 2}, b"\xff", b"", torch.float16, torch.device("cuda:1"), torch.Size([2])],
            "arrays": [np.arange(6.0).reshape(2, 3).T, np.array(["a", "bc"]), np.array(["a", 1], object)],
            "cyclic": cyclic,
        },
        **options,
    )
    args = found["args"]
    assert (args.lr, args["out"], args.inner.size) == (0.1, Path("runs/a"), (4, 4))
    assert vars(found["config"]) == {"width": 8, "pool": "mean"} == copy.deepcopy(found["config"])
    assert found["config"].pool.value == "mean"
    assert (found["slotted"].depth, found["easy"].model.name, found["cyclic"].items) == (2, "resnet18", 3)
    assert (found["log"], found["counts"]) == ({"auc": [0.5]}, {"a": 2, "b": 1})
    assert found["torch"] == str(torch.__version__)
    assert found["others"] == [{1, 2}, b"\xff", b"", torch.float16, torch.device("cuda:1"), (2,)]
    assert [array.tolist() for array in found["arrays"]] == [[[0, 3], [1, 4], [2, 5]], ["a", "bc"], ["a", 1]]


def test_omegaconf_nodes_become_their_values(monkeypatch):
    """The classes are pickled with the attributes that OmegaConf 2 gives them."""
    module = types.ModuleType("omegaconf")
    monkeypatch.setitem(sys.modules, "omegaconf", module)

    def node(name, **state):
        made = vars(module).setdefault(name, type(name, (), {"__module__": "omegaconf"}))()
        vars(made).update(state, _metadata=Namespace(key=None))
        return made

    model = node("DictConfig", _content={"sizes": node("ListConfig", _content=[node("AnyNode", _val=3)])})
    model._parent = root = node("DictConfig", _content={"model": model}, _parent=None)
    found = reloaded({"model_cfg": model, "cfg": root})
    assert found["cfg"].model.sizes == found["model_cfg"]["sizes"] == [3]


@pytest.mark.parametrize("options", FORMATS)
def test_tensors_are_those_that_torch_loads(options):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tensors = [base, base[1, :, ::2].T, base.half(), base.bfloat16(), base > 3, torch.tensor(2), base[:0]]
    tensors.append(torch.nn.Parameter(base + 1))
    for saved, found in zip(tensors, reloaded(tensors, **options), strict=True):
        assert found.dtype == saved.dtype and found.equal(saved)


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
@pytest.mark.parametrize("options", FORMATS)
def test_a_module_that_was_saved_whole_is_its_state_dict(options):
    module = torch.nn.Sequential(torch.nn.Linear(2, 3, bias=False), torch.nn.BatchNorm1d(3))
    module.register_buffer("scratch", torch.ones(1), persistent=False)
    torch.testing.assert_close(reloaded(module, **options), dict(module.state_dict()))


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize(
    "payload",
    [
        lambda file: Calls(os.mkdir, (file,)),
        lambda file: Calls(exec, (f"import os; os.mkdir({file!r})",)),
        lambda file: np.array([Calls(os.mkdir, (file,))], object),
        lambda file: Namespace(inner={Calls(os.mkdir, (file,)): 1}),
    ],
)
def test_pickled_code_is_never_run(payload, options, tmp_path):
    marker = tmp_path / "touched"
    torch.save({"weight": torch.ones(2), "extra": payload(str(marker))}, tmp_path / "net.pt", **options)
    with (tmp_path / "net.pt").open("rb") as file:
        assert unpack(file, "net.pt")["weight"].tolist() == [1, 1]
    assert not marker.exists()
    torch.load(tmp_path / "net.pt", weights_only=False)
    assert marker.exists(), "the file held no code to run"


def test_a_function_passed_to_torchs_own_rebuilder_is_not_called(tmp_path):
    arguments = (os.mkdir, torch.Tensor, (str(tmp_path / "touched"),), {})
    assert reloaded([Calls(torch._tensor._rebuild_from_type_v2, arguments)]) == [{}]
    assert not (tmp_path / "touched").exists()


def test_a_tensor_cannot_reach_beyond_its_saved_bytes():
    function, (storage, *_) = torch.ones(2).__reduce_ex__(2)
    for options in FORMATS:
        with pytest.raises(RunError, match="is not a whole"):
            reloaded(Calls(function, (storage, 0, (1000,), (1,), False, {})), **options)
