"""Models that take arrays, and learned steps, in a lane and in training."""

import pickle
from dataclasses import replace

import pytest
import torch
from torch.utils.data import DataLoader

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.lane import Lane
from kneec_runtime.training import StudyDataset, build_network, collate
from tests.support.pipeline_project import Pipeline

ARRAYS = {"theirs": {"images": torch.rand(3, 1, 24, 24).numpy(), "planes": torch.arange(3).numpy()}}


@pytest.fixture
def team(tmp_path):
    return Pipeline(tmp_path).train()


def lane(team, device=None):
    plan = team.write().plan()
    return Lane(
        plan, {part: team.path / "weights" / part.file for part in plan.parts}, device or cpu_device()
    )


def test_a_step_runs_once_and_only_for_members_that_need_it(team, capsys):
    team.edit(
        "team/locate.py", "        return arrays |", "        print('cropping')\n        return arrays |"
    )
    team.families["again"] = team.families["cropped"] | {"options": {"other": 1}}
    running = lane(team)
    assert running.predict(ARRAYS).steps == ("input:joint/0",)
    assert running.predict(ARRAYS, ["whole/0"]).steps == ()
    assert capsys.readouterr().out.count("cropping") == 1


@pytest.mark.parametrize(("keys", "dtype"), [({}, "float32"), ({"route": "autocast"}, "float16")])
def test_a_step_stays_in_fp32_where_models_run_in_fp16(team, capsys, keys, dtype):
    line = "        print(self.heat(arrays['images']).dtype)\n"
    team.edit("team/locate.py", "        return arrays |", f"{line}        return arrays |")
    team.inputs["joint"] |= keys
    lane(team, replace(cpu_device(), half=True)).predict(ARRAYS)
    assert capsys.readouterr().out.split() == [f"torch.{dtype}"]


def test_a_step_on_a_built_in_input_gets_its_volume_as_a_dictionary(team):
    team.inputs["theirs"] = {"recipe": "stack", "slices": [1] * 5, "span": [0, 1], "crop_mm": 140, "size": 24}
    del team.families["whole"]
    given = '{"images": arrays["pixels"][:, None] / 255, "planes": arrays["present"].long()}'
    team.edit(
        "team/locate.py", "        return arrays |", f"        arrays = {given}\n        return arrays |"
    )
    pixels, running = torch.randint(255, (5, 24, 24), dtype=torch.uint8).numpy(), lane(team)
    first, second = (
        running.predict({"theirs": Volume(pixels, (flag,) * 5)}).probabilities["cropped/0"]
        for flag in (True, False)
    )
    assert first.shape == (12,) and (first != second).all()


def test_logits_may_have_a_study_axis(team):
    plain = lane(team).predict(ARRAYS).probabilities
    team.edit("team/adapter.py", 'arrays["planes"])', 'arrays["planes"])[None]')
    assert all(
        (values == plain[name]).all() for name, values in lane(team).predict(ARRAYS).probabilities.items()
    )
    with pytest.raises(PluginError, match=r"returned \[1, 1, 12\], not logits \[12\] or \[1, 12\]"):
        lane(team.edit("team/adapter.py", "[None]", "[None, None]")).predict(ARRAYS)


@pytest.mark.parametrize(
    ("result", "words"), [("None", "returned nothing"), ("arrays['images']", "instead of a dictionary")]
)
def test_a_step_s_result_is_checked_as_a_recipe_s_is(team, result, words):
    team.edit(
        "team/locate.py", "        return arrays |", f"        return {result}\n        return arrays |"
    )
    with pytest.raises(PluginError, match=f"the learned step of input joint .*{words}"):
        lane(team).predict(ARRAYS)


def test_a_step_that_makes_no_image_is_reported(team):
    team.edit("team/locate.py", "self.crop(", "0 * self.crop(")
    assert lane(team).predict(ARRAYS).blank == ("joint",)


def test_training_gets_the_step_s_arrays_and_caches_them_by_its_weights(team):
    data, labels = team.write_studies(2, "train")
    plan, options = team.plan(), {"cache": team.path / "cache", "step_weights": team.path / "weights"}
    with pytest.raises(RunError, match=r"locator\.pt as step_weights"):
        StudyDataset(plan, "cropped", data)
    dataset = StudyDataset(plan, "cropped", data, **options)
    studies, targets = next(iter(DataLoader(dataset, batch_size=2, collate_fn=collate)))
    for study, uid in zip(studies, labels, strict=True):
        _, planes, cropped = team.own_arrays(uid, "train")
        assert study["images"].equal(cropped) and study["planes"].equal(planes)
    network = build_network(plan, "cropped")
    logits = torch.stack([network(dict(study, images=study["images"].clone())) for study in studies])
    torch.nn.functional.binary_cross_entropy_with_logits(logits, targets).backward()
    assert network.conv.weight.grad.any()

    for file in data.rglob("*.dcm"):
        file.unlink()
    assert pickle.loads(pickle.dumps(dataset))[0][0]["images"].equal(studies[0]["images"])
    team.train_locator(seed=5)
    with pytest.raises(PluginError, match="failed on study"):
        StudyDataset(plan, "cropped", data, **options)[0]
