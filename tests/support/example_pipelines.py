"""The example repositories, with tiny encoders and locked, and their own scripts' predictions."""

import functools

from benchmarks.example_pipelines import FAMILIES, ExamplePipelines
from kneec.spec.spec import load_spec
from kneec.workflows.lock.update import lock
from tests.support.kaggle_server import write_phantom_data

SPEC = "three_teams.yaml"
TINY = {
    "attention_bag": {"encoder": "test_efficientnet", "size": 64, "dim": 16},
    "locate_and_crop": {
        "encoder": "test_convnext",
        "size": 32,
        "slices": 6,
        "localiser": "test_resnet",
        "localiser_size": 64,
    },
    "volume_net": {"widths": [4, 8], "depth": 6, "size": 24},
}


@functools.cache
def tiny_examples(session_folder):
    """The examples and their competition folder. They are made once a session, so edit only a copy.

    `session_folder` is `tmp_path_factory.getbasetemp()`.
    """
    root = session_folder / "example-pipelines"
    examples, data = ExamplePipelines.create(root / "examples", TINY), root / "data"
    catalog = load_spec(examples.folder / SPEC).catalog
    write_phantom_data(data, catalog.competition, hidden=4, train=0, scale=0.15)
    for repository in FAMILIES:
        examples.infer(repository, data)
    assert lock(catalog).problems == []
    return examples, data
