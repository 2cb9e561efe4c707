"""A recipe declares its properties, so that a new one needs no edit to the rest of kneec."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETTINGS = """
class MiddleInput(RecipeSettings):
    maskable_slots = True
    windows_per_slot = True

    recipe: Literal["middle"] = "middle"
    size: Pixels

    @property
    def slot_sizes(self):
        return (4, 4)


BuiltinInput = MiddleInput | """
RECIPE = """
import numpy as np
from kneec_runtime.inputs.volume import Volume

def read(study, settings):
    pixels = np.zeros((8, settings.size, settings.size), np.uint8)
    pixels[:4] = study.series[0].ordered()[3].pixels().mean()
    return Volume(pixels, (True, False))
"""
CATALOG = """
inputs: {centre: {recipe: middle, size: 32}}
sources: {mine: {local: .}}
families:
  net: {input: centre, encoder: test_resnet, head: window_attention, source: mine, checkpoints: net.pt,
        seconds_per_study: 0.1}
"""
PROGRAM = """
from pathlib import Path

import kneec
from kneec.render.summary import describe_group
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.models.windows import lay_out
from kneec_runtime.plan import Plan

plan = Plan.model_validate_json(kneec.load_spec("spec.yaml").declared_plan().model_dump_json())
(group,), (family,) = plan.groups, plan.families
with StudyReader(plan.groups) as reader:
    volume = reader.read(list_studies(Path(), plan.competition, "test")[0]).volumes["centre"]
print(describe_group(group), family.images(group.input), volume.pixels.max(), sep="; ")
print(lay_out(family, group.input, volume).mask.tolist())
"""


def test_a_new_built_in_recipe_works_from_catalog_to_windows_with_two_source_files(scene):
    runtime = shutil.copytree(ROOT / "runtime/kneec_runtime", scene.root / "copy/kneec_runtime")
    settings = runtime / "plan/inputs.py"
    settings.write_text(settings.read_text("utf-8").replace("\nBuiltinInput = ", SETTINGS), "utf-8")
    (runtime / "inputs/recipes/middle.py").write_text(RECIPE)
    (scene.root / "catalog.yaml").write_text(CATALOG)
    (scene.root / "spec.yaml").write_text("families: [net]\nreducer: prob\n")
    scene.add(pixels=lambda index: scene.noise(low=10 * index, high=10 * index + 1))
    assert scene.study
    search_path = os.pathsep.join([str(runtime.parent), str(ROOT / "compiler"), str(ROOT / "templates")])
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM],
        cwd=scene.root,
        env=os.environ | {"PYTHONPATH": search_path},
        text=True,
    )
    assert output.splitlines() == ["middle, 8 slices at 32 px; 4; 30", "[[True, True, False, False]]"]


def test_no_other_source_file_tests_for_a_recipes_name():
    comparisons = [f".recipe {operator} " for operator in ("==", "!=", "in", "not in")]
    sources = [path for folder in ("compiler", "runtime") for path in (ROOT / folder).rglob("*.py")]
    assert len(sources) > 100
    assert not [path for path in sources if any(text in path.read_text("utf-8") for text in comparisons)]
