"""Reduces a family's calculation to a value that tests can compare."""

from kneec.spec.calculation import calculation


def fingerprint_of(catalog, family):
    """Returns the first identifier of each aspect, which is the one that locking does not change."""
    return tuple(identifiers[0] for identifiers in calculation(catalog, family).values())
