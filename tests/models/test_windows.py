"""Which slices make each image, in cases worked by hand."""

import numpy as np

from kneec_runtime.models.windows import distinct_images, first_copies, lay_out
from tests.models import small
from tests.models.small import INPUTS, changed, family

STACK, SLOTS = INPUTS["stack"], INPUTS["slots"]


def centres(tested, settings, absent=()):
    return lay_out(tested, settings, small.volume(settings, absent=absent)).slices[..., 1].tolist()


def test_stack_centres_round_half_to_even():
    # Centres 1 to 13; positions 0, 1.5, 3, 4.5, 6, 7.5, 9, 10.5 and 12.
    assert centres(family(windows=9), STACK) == [[1, 3, 4, 5, 7, 9, 10, 11, 13]]


def test_outer_blank_slots_are_skipped_and_inner_ones_kept():
    assert centres(family(windows=6), STACK, absent=(0, 2, 4)) == [[5, 6, 7, 8, 9, 10]]


def test_fewer_slot_windows_are_the_middle_ones():
    found = centres(family(head="slot_attention", windows=3), changed(SLOTS, slices=12))
    assert [row[:2] for row in found] == [[4, 16], [5, 17], [6, 18]]


def test_mirroring_reverses_sagittal_windows_and_flips_the_others():
    layout = lay_out(family(windows=13, view="mirrored"), STACK, small.volume(STACK))
    assert layout.slices[0, 5:7].tolist() == [[7, 6, 5], [6, 7, 8]]
    assert layout.flipped[0].tolist() == [False] * 6 + [True] * 7


def test_distinct_images_rebuild_every_needed_window():
    rng = np.random.default_rng(0)
    for _ in range(50):
        volume = small.volume(STACK)
        volume.pixels[:] = volume.pixels[rng.integers(0, rng.integers(1, 5), 15)]
        tested = family(windows=int(rng.integers(1, 30)), view=str(rng.choice(["plain", "mirrored"])))
        layout = lay_out(tested, STACK, volume)
        needed = rng.random(layout.mask.shape) < 0.8
        distinct, rows = distinct_images(layout, first_copies(volume.pixels), needed)
        assert (volume.pixels[distinct[rows[needed], :3]] == volume.pixels[layout.slices[needed]]).all()
        assert (distinct[rows[needed], 3] == layout.flipped[needed]).all()
        assert (rows[~needed] == len(distinct)).all()
        assert len({(volume.pixels[row[:3]].tobytes(), row[3]) for row in distinct}) == len(distinct)
