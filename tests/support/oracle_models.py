"""What each built-in model must predict, from code that shares nothing with `kneec_runtime.models`."""

from benchmarks.plain_models import PlainFamily


def predict(family, settings, paths, findings, pixels, present):
    """Probabilities by member name, for one uint8 volume. `paths` maps each `Part` to its file."""
    return PlainFamily(family, settings, paths, findings).predict(pixels, present)
