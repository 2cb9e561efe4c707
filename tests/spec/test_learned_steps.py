"""What a catalog may say of inputs of any arrays, and of learned steps."""

import pytest

from kneec.base.errors import InputError
from kneec_runtime.plan import Plan
from tests.support.pipeline_project import MODEL, STEP, VOLUME_STEP, Pipeline

BUILT_IN = {"encoder": "resnet18", "head": "window_attention", "source": "mine", "checkpoints": "net.pt"}
STACK = {"recipe": "stack", "slices": [2] * 5, "span": [0, 1], "crop_mm": 140, "size": 32}


def test_a_chain_is_planned_in_order_whatever_the_order_of_its_names(tmp_path):
    team = Pipeline(tmp_path)
    team.inputs |= {"a_volume": VOLUME_STEP, "theirs": STACK, "unused": STEP | {"checkpoints": ["other.pt"]}}
    team.families = {"net": BUILT_IN | {"input": "a_volume"}}
    plan = team.write().plan()
    assert [group.name for group in plan.all_groups] == ["theirs", "joint", "a_volume"]
    assert [(step.name, step.route) for step in plan.steps] == [
        ("input:joint", "fp32"),
        ("input:a_volume", "fp32"),
    ]
    assert [part.file for part in plan.parts] == ["locator.pt", "second.pt", "net.pt"]
    assert (plan.families[0].windows, plan.families[0].resolution) == (2, 16)
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


@pytest.mark.parametrize(
    ("inputs", "family", "message"),
    [
        ({"joint": STEP | {"from": "joint"}}, {}, "`from` goes in a cycle: joint -> joint"),
        ({"theirs": STEP | {"from": "joint"}}, {}, "`from` goes in a cycle: joint -> theirs -> joint"),
        ({"joint": STEP | {"from": "their"}}, {}, "unknown input 'their'"),
        ({"joint": STEP | {"source": "min"}}, {}, "unknown source 'min'"),
        ({"joint": STEP | {"model": "team/locate.py:bild"}}, {}, "does not define 'bild'"),
        ({"joint": STEP | {"checkpoints": "f{fold}.pt"}}, {}, "a learned step has one checkpoint"),
        ({"joint": STEP | {"checkpoints": ["a.pt", "b.pt"]}}, {}, "a learned step has one checkpoint"),
        ({"joint": {key: STEP[key] for key in STEP.keys() - {"from"}}}, {}, "from"),
        ({"joint": STEP | {"size": 32}}, {}, "a volume needs both `slices` and `size`"),
        ({"theirs": {"recipe": "team/adapter.py:read", "slices": [3]}}, {}, "needs both `slices` and `size`"),
        ({}, MODEL | {"windows": 3}, "`windows` has no meaning in net"),
        ({}, MODEL | {"resolution": 64}, "`resolution` has no meaning in net"),
        ({}, MODEL | {"view": "mirrored"}, "`view` has no meaning in net"),
        ({}, BUILT_IN, "window_attention cannot read input 'joint'"),
    ],
)
def test_a_mistake_gives_one_problem_with_its_place(tmp_path, inputs, family, message):
    team = Pipeline(tmp_path)
    team.inputs |= inputs
    team.families = {"net": (family or MODEL) | {"input": "joint"}}
    with pytest.raises(InputError) as raised:
        team.write().plan()
    (problem,) = raised.value.problems
    assert message in problem.message and problem.place


def test_a_spec_cannot_choose_windows_of_arrays(tmp_path):
    team = Pipeline(tmp_path)
    team.spec["windows"] = {"whole": 4}
    with pytest.raises(InputError, match="has no windows to choose"):
        team.write().plan()


def test_a_step_s_imports_and_includes_are_its_own(tmp_path):
    team = Pipeline(tmp_path)
    (tmp_path / "team/box.yaml").write_text("size: 16")
    team.inputs["joint"]["include"] = "team/*.yaml"
    assert "box.yaml" in [file.path for file in team.write().plan().steps[0].model.code.files]
    with pytest.raises(InputError, match="gdcm"):
        team.edit("team/locate.py", "from teamsrc", "import gdcm\nfrom teamsrc").plan()
