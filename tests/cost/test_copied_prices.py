"""A `seconds_per_study` that `like` copies is a price for the windows of the family that typed it."""

import pytest

from kneec import load_spec
from tests.cost.test_estimate import cost, with_profile


def test_a_copied_price_follows_the_copys_windows_and_keeps_the_plans_hash(folder):
    with_profile(folder).family(windows=10, checkpoints=["a.pt", "b.pt"], seconds_per_study=3)
    families = {"half": {"like": "net", "windows": 5}, "own": {"like": "half", "seconds_per_study": 3}}
    folder.catalog(families=families)
    for spec, minutes in (("[half]", 3), ("[half]\nwindows: {half: 10}", 6), ("[own]", 6)):
        assert cost(folder, f"reducer: prob\nfamilies: {spec}").minutes["gpu"] == pytest.approx(minutes)
    path = folder.spec("reducer: prob\nfamilies: [half]")
    copied = load_spec(path).plan().sha256
    folder.catalog(families={"half": families["half"] | {"seconds_per_study": 3}})
    assert load_spec(path).plan().sha256 == copied
