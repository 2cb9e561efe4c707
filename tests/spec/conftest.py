from tests.support.small_catalog import folder  # noqa: F401
