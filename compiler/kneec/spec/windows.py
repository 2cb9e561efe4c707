"""Checks that a head suits an input, and works out how many windows the input can give it."""

from kneec_runtime.plan import Family, Feed, Input
from kneec_runtime.plan.inputs import BUILTIN_RECIPES


def feed_problem(feed: Feed, settings: Input) -> str | None:
    """Returns why a head with this feed cannot read this input, or None if it can."""
    if not settings.slot_sizes:
        return "needs a volume; give the input `slices` and `size`, or give the family its own `model`"
    if feed != "bag" and (not settings.maskable_slots or len(set(settings.slot_sizes)) > 1):
        suitable = " or ".join(
            f"`{name}`" for name, recipe in BUILTIN_RECIPES.items() if recipe.maskable_slots
        )
        return f"needs slots of equal depth that can be masked, which recipe {suitable} gives"
    if all_windows(feed, settings) < 1:
        return "needs at least three slices for a window"
    return None


def all_windows(feed: Feed, settings: Input) -> int:
    """Returns the input's number of distinct windows for this feed, which is the default `windows`."""
    if feed == "token":
        return settings.slot_sizes[0]
    return (sum(settings.slot_sizes) if _one_stack(feed, settings) else settings.slot_sizes[0]) - 2


def windows_problem(count: int, feed: Feed, settings: Input) -> str | None:
    """Returns why this window count is impossible for the feed and the input, or None if it is possible."""
    if not settings.slot_sizes:
        return "this family takes its input's arrays as they are, and has no windows to choose"
    most = all_windows(feed, settings)
    if feed == "token" and count != most:
        return f"this head takes all {most} slices of each slot, and has no windows to choose"
    # One stack may be sampled more densely than it has slices: a centre then counts twice.
    if count > most and not _one_stack(feed, settings):
        return f"{count} windows do not fit: {most + 2} slices in each slot give at most {most}"
    return None


def _one_stack(feed: Feed, settings: Input) -> bool:
    return feed == "bag" and not settings.windows_per_slot


def window_counts(family: Family, settings: Input) -> tuple[int, ...]:
    """Returns the window counts at which an OOF run predicts the family. Only a built-in head has several."""
    if family.model.kind != "builtin" or family.model.feed == "token":
        return ()
    counts = {*range(1, all_windows(family.model.feed, settings) + 1), family.windows}
    return tuple(sorted(counts)) if len(counts) > 1 else ()


def with_windows(family: Family, count: int) -> Family:
    """The family at another window count, with the user's own price scaled to it."""
    if count == family.windows:
        return family
    seconds = family.seconds_per_study and family.seconds_per_study * (count / family.windows)
    return family.model_copy(update={"windows": count, "seconds_per_study": seconds})
