import numpy as np
import pytest

from kneec.workflows.run.weights import locate_or_download_all
from kneec.workflows.verify import evidence
from kneec.workflows.verify.running import KernelOutput, LocalRunner
from kneec_runtime.engine.recorder import new_receipt
from kneec_runtime.engine.samples import choose_studies
from kneec_runtime.local.__main__ import find_other_weights
from tests.verify.project import Project, Studies, sigmoid


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    return Studies.create(tmp_path_factory.mktemp("studies"))


@pytest.fixture
def project(studies, tmp_path):
    return Project(tmp_path, studies)


@pytest.fixture
def plans(project, monkeypatch):
    """Puts numpy in the place of the kernel's lanes, and lists the plans that were run."""
    from safetensors.numpy import load_file

    ran = []

    def run(runner, plan):
        ran.append(plan)
        receipt, paths = new_receipt(plan), locate_or_download_all(runner.spec.catalog, plan)
        chosen, receipt.sides = choose_studies(runner.data, plan)
        uids, predictions = [study.uid for study in chosen], {}
        for family in plan.families:
            for member in family.members:
                logits = project.logits([load_file(paths[member.checkpoint])], uids, family.windows)[0]
                own = [
                    s
                    for sample in plan.task.samples
                    if member.name in sample.members
                    for s in sample.candidates
                ]
                predictions[member.name] = np.full((len(uids), len(plan.competition.findings)), np.nan)
                predictions[member.name][:, plan.columns_of(family)] = sigmoid(logits)
                predictions[member.name][~np.isin(uids, own)] = np.nan
        return KernelOutput(uids, predictions, receipt)

    monkeypatch.setattr(LocalRunner, "run", run)
    monkeypatch.setattr(evidence, "run_job", find_other_weights)
    return ran
