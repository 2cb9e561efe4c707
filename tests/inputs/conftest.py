import pytest

from tests.inputs.scene import Scene


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)
