"""Applies to every test, and to the collection of the tests."""

import gc

from tests.support import kaggle_guard


def pytest_configure(config):
    config.add_cleanup(kaggle_guard.install().close)


def pytest_collection_finish():
    gc.freeze()  # The garbage collector need not scan torch's and timm's objects again in every test.
