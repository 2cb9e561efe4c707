"""A working copy of examples/pipelines, with its wheel, its weights and its own scripts' predictions."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

SOURCE = Path(__file__).parents[1] / "examples" / "pipelines"
FAMILIES = {"attention_bag": ["bag"], "locate_and_crop": ["generalist", "menisci"], "volume_net": ["volume"]}
"""Each repository's families in the catalog."""


class ExamplePipelines:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder, configs):
        """Makes weights for the repositories in `configs`, after replacing those values of their configs."""
        shutil.copytree(SOURCE, folder, ignore=shutil.ignore_patterns("weights", "wheels", "*.lock*"))
        examples = cls(folder)
        build = ["-m", "hatchling", "build", "--target", "wheel", "--directory", "../wheels"]
        examples.python("volume_net/voxelkit_source", *build)
        for repository, values in configs.items():
            config = folder / repository / "config.yaml"
            config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | values))
            examples.python(repository, "make_weights.py")
        return examples

    def python(self, repository, *arguments):
        """Runs Python in that folder. The wheel is imported from its file, which stands for installing it."""
        paths = [*map(str, self.folder.glob("volume_net/wheels/*.whl")), os.environ.get("PYTHONPATH")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, cwd=self.folder / repository, env=environment, check=True)

    def infer(self, repository, data):
        """Runs the repository's own script, which writes a table for each checkpoint."""
        self.python(repository, "infer.py", "--data", data, "--out", "predictions")

    def table(self, member):
        """The path of what the member's own script predicted."""
        return (
            self.folder
            / member.checkpoint.source
            / "predictions"
            / f"{Path(member.checkpoint.file).stem}.csv"
        )

    def expected(self, plan, studies):
        """The scripts' probabilities by member, each [study, finding]. A specialist has NaN elsewhere."""
        expected = {}
        for member in (member for family in plan.families for member in family.members):
            with self.table(member).open(newline="") as file:
                rows = {row["StudyInstanceUID"]: row for row in csv.DictReader(file)}
            cells = [[rows[uid].get(name, "nan") for name in plan.competition.findings] for uid in studies]
            expected[member.name] = np.array(cells, float)
        return expected

    def differences(self, plan, output):
        """Each member's largest difference between its script and the kernel that wrote `output`."""
        with np.load(output / "members.npz") as saved:
            found = dict(zip(saved["members"].tolist(), saved["predictions"], strict=True))
            expected = self.expected(plan, saved["studies"].tolist())
        return {name: np.abs(found[name] - table)[~np.isnan(table)].max() for name, table in expected.items()}
