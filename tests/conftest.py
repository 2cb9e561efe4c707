"""Applies to every test, and to the collection of the tests."""

from tests.support import kaggle_guard


def pytest_configure(config):
    config.add_cleanup(kaggle_guard.install().close)
