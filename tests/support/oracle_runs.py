"""Holds a kernel's run against the plain loader and the plain models."""

import numpy as np

from benchmarks.plain_loader import load
from benchmarks.plain_models import PlainFamily
from tests.support.oracle_pixels import pixels_agree


class Oracle:
    def __init__(self, zoo, plan):
        self.data, self.plan, findings = zoo.data, plan, plan.competition.findings
        self.families = [
            PlainFamily(family, plan.group_of(family).input, zoo.paths(plan), findings)
            for family in plan.families
            if family.model.kind == "builtin"
        ]

    def volumes(self, study, split="test"):
        groups = [group for group in self.plan.groups if group.input.recipe != "plugin"]
        return {group.name: load(self.data, split, study, group.input) for group in groups}

    def members(self, study, split="test"):
        volumes, results = self.volumes(study, split), {}
        for plain in self.families:
            results |= plain.predict(*volumes[plain.family.group])
        return results

    def gap(self, run, study):
        """The largest difference in any member's probability."""
        return max(np.abs(run.members[study][name] - row).max() for name, row in self.members(study).items())

    def sees_the_same(self, run, study):
        found = run.volumes(study)
        return all(
            pixels_agree(found[group][0], pixels) and found[group][1] == present
            for group, (pixels, present) in self.volumes(study).items()
        )
