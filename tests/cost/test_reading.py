"""Reading is priced as a reader does it: headers and files once for all groups."""

import pytest

from kneec import estimate, load_spec
from kneec.cost.estimate import plan_charges
from tests.cost.round_profile import NET, PAIR, with_profile
from tests.support.small_catalog import STACK

WHOLE = {**STACK, "slices": [3] * 5, "span": [0, 1]}


@pytest.mark.parametrize(
    ("other", "files"),
    [
        ({**WHOLE, "crop_mm": 100}, 15),
        ({**WHOLE, "slices": [2] * 5}, 15),
        ({**WHOLE, "span": [0.2, 0.8]}, 25),  # Only the middle slices are the same.
        ({**WHOLE, "slices": [90] * 5}, 150),  # A series has no more than its thirty files.
    ],
)
def test_headers_and_files_are_paid_once(folder, other, files):
    with_profile(folder, read_seconds_per_study=1000, read_seconds_per_file=1, read_seconds_per_slice=0)
    folder.catalog(inputs={"whole": WHOLE, "other": other}).family(input="whole").family(
        "other", input="other"
    )
    spec = load_spec(folder.spec(PAIR))
    charges = plan_charges(spec.plan(), spec.catalog.profile).values()
    assert sum(charge.reading_seconds for charge in charges) == 1000 + files + 2 * 0.5


def test_on_kaggle_a_light_plan_takes_minutes_and_a_second_crop_adds_little(folder):
    folder.catalog(inputs={"wider": {**STACK, "crop_mm": 150}}).family().family("other", input="wider")
    specs = [load_spec(folder.spec(text)) for text in (NET, PAIR)]
    one, two = (estimate(spec.plan(), spec.catalog.profile).total for spec in specs)
    assert one < 285 / 60  # what a heavier published kernel took
    assert one < two < 1.25 * one
