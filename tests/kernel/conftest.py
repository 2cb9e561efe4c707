import pytest

from tests.support.kernels import Zoo


@pytest.fixture(scope="session")
def shared_zoo(tmp_path_factory):
    return Zoo.create(tmp_path_factory.mktemp("zoo"))


@pytest.fixture
def zoo(shared_zoo, tmp_path):
    """A copy that the test may damage."""
    return shared_zoo.copy(tmp_path)
