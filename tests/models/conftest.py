import pytest

from kneec_runtime.models.encoders.encoder import Stage


@pytest.fixture
def stage_calls(monkeypatch):
    """Every call of an encoder's stage, as the stage and its input."""
    calls, run = [], Stage.run

    def recording(stage, values, **options):
        calls.append((stage, values))
        return run(stage, values, **options)

    monkeypatch.setattr(Stage, "run", recording)
    return calls
