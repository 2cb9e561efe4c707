import pytest

from kneec_runtime.inputs import files
from tests.support.scenes import Scene


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.fixture
def pauses(monkeypatch):
    """Stands in for the clock that rereading waits on, and lists the pauses taken."""
    taken = []

    class Clock:
        sleep = taken.append

        @staticmethod
        def monotonic():
            return 1 + sum(taken)

    monkeypatch.setattr(files, "time", Clock)
    return taken
