"""Small plans, volumes and lanes for the tests of the models."""

from pathlib import Path

import cv2
import numpy as np
import torch
import yaml

from kneec_runtime.inputs.volume import Volume
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.models.device import Device
from kneec_runtime.models.lane import Lane
from kneec_runtime.plan import (
    BuiltinModel,
    Competition,
    Family,
    Group,
    Member,
    Mount,
    Part,
    Plan,
    Plugin,
    PluginModel,
    Slot,
    SlotsInput,
    StackInput,
)
from tests.support import oracle_models

ROOT = Path(__file__).parents[2]
COMPETITION = Competition(**yaml.safe_load((ROOT / "compiler/kneec/data/rsna_knee.yaml").read_text()))
FINDINGS = COMPETITION.findings
THREE_SLOTS = tuple(Slot(plane=plane, fat_suppressed=True) for plane in ("sagittal", "coronal", "axial"))
INPUTS = {
    "stack": StackInput(slices=(4, 3, 3, 2, 3), span=(0.1, 0.9), crop_mm=140, size=48),
    "slots": SlotsInput(slices=5, span=(0.2, 0.8), crop_mm=130, size=48),
    "three": SlotsInput(slices=4, span=(0.2, 0.8), crop_mm=None, size=64, slots=THREE_SLOTS),
}
_USUAL = {"bag": ("stack", 7), "slot": ("slots", 3), "token": ("three", 4)}
MY_NET = (ROOT / "examples/plugins/my_net.py").read_text()


def part(file, **fields):
    return Part(source="mine", file=file, mount=Mount(kind="dataset", owner="me", slug="weights"), **fields)


def plugin(source=MY_NET, **fields):
    return PluginModel(code=Plugin(file="my_net.py", function="build", source=source, **fields))


def family(encoder="test_resnet", head="window_attention", *, name="net", parts=None, options=None, **fields):
    model = fields.pop("model", None) or BuiltinModel(encoder=encoder, head=head, **(options or {}))
    group, windows = _USUAL[model.feed]
    parts = parts or [part(f"{name}.pt")]
    members = tuple(Member(name=f"{name}/{index}", checkpoint=each) for index, each in enumerate(parts))
    return Family(
        name=name,
        model=model,
        members=members,
        **{"group": group, "windows": windows, "resolution": 64} | fields,
    )


def plan(*families, inputs=INPUTS):
    groups = tuple(Group(name=name, input=settings) for name, settings in inputs.items())
    return Plan(name="small", competition=COMPETITION, groups=groups, families=families, blends=(), cap=540)


def paths(plan, folder):
    return {each: folder / each.file for each in plan.parts}


def stand_ins(plan, folder):
    write_stand_ins(plan, paths(plan, folder))
    return paths(plan, folder)


def device(*, half=False, fixed_batches=False):
    return Device(torch.device("cpu"), "cpu", half, fixed_batches)


def lane(plan, folder, **settings):
    return Lane(plan, paths(plan, folder), device(**settings))


def volume(settings, seed=0, absent=()):
    """Slices that differ in brightness and grain, and whose left differs from their right."""
    rng = np.random.default_rng(seed)
    present = tuple(slot not in absent for slot in range(len(settings.slot_sizes)))
    planes = []
    for filled in np.repeat(present, settings.slot_sizes):
        coarse = rng.random((rng.integers(3, 20),) * 2) * rng.uniform(60, 255)
        plane = cv2.resize(coarse, (settings.size,) * 2) * np.linspace(0.3, 1, settings.size)
        planes.append(plane * filled)
    return Volume(np.array(planes).astype(np.uint8), present)


def volumes(seed=0, absent=()):
    return {name: volume(settings, seed, absent) for name, settings in INPUTS.items()}


def oracle(family, folder, volumes, index=0):
    given, files = volumes[family.group], paths(plan(family), folder)
    results = oracle_models.predict(
        family, INPUTS[family.group], files, FINDINGS, given.pixels, given.present
    )
    return results[family.members[index].name]


def predict(family, folder, volumes, **settings):
    """The probabilities of a family's first member, from a lane of its own."""
    return lane(plan(family), folder, **settings).predict(volumes).probabilities[family.members[0].name]


def saved(family, folder):
    """Writes a family's stand-ins, and returns what the first member's file holds."""
    return torch.load(stand_ins(plan(family), folder)[family.members[0].checkpoint])


def changed(value, **fields):
    return value.model_copy(update=fields)


def gap(one, other):
    return np.abs(one - other).max()


# One for each way in which an encoder is cut into stages and put into fp16.
HALF_FAMILIES = {
    "CoAtNet": family("coatnet_rmlp_nano_rw_224", "gated_attention", windows=3),
    "ConvNeXt": family("test_convnext", group="slots", windows=1),
    "EfficientNet": family("test_efficientnet", view="mirrored"),
    "ResNet": family(head="token_attention", encoder_weights=part("frozen.pt")),
    "transformer": family("test_vit", "slot_attention", options={"features": "cls_mean_focal"}),
    "unknown layout": family("test_byobnet"),
}
