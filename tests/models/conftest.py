import pytest

from kneec_runtime.models.encoders.encoder import Stage
from tests.models import small


@pytest.fixture
def stage_calls(monkeypatch):
    """Every call of an encoder's stage, as the stage and its input."""
    calls, run = [], Stage.run

    def recording(stage, values, **options):
        calls.append((stage, values))
        return run(stage, values, **options)

    monkeypatch.setattr(Stage, "run", recording)
    return calls


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A small network's weights, and the oracle's prediction with them."""
    folder = tmp_path_factory.mktemp("reference")
    return small.saved(small.family(), folder)["model"], small.oracle(small.family(), folder, small.volumes())


@pytest.fixture
def state(reference):
    return dict(reference[0])
