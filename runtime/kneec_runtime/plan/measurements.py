"""The sizes and work that `kneec lock` measures for recipes and models that use arbitrary arrays."""

from kneec_runtime.plan.base import Frozen


class InputSize(Frozen):
    """The measured size of one input's arrays for a study."""

    real_studies: int
    """The number of real studies that were measured, or 0 if one synthetic study was used."""
    mean_bytes: int
    max_bytes: int
    files: int
    """The number of DICOM files that the recipe opens for an average study. It is 0 for a learned step."""


class EncoderWork(Frozen):
    """The measured work of the timm encoders inside a user's module, for each of their stages."""

    stage_shares: tuple[float, ...]
    """Each stage's fraction of the whole module's multiply-adds."""
    stage_parameters: tuple[int, ...]
    padding: float
    """The ratio of the images that a GPU encodes, including padding, to those that the module passes in."""


class StudyCompute(Frozen):
    """The measured work of one member on an average study."""

    gmac: float
    traffic_values: int
    """The number of values that the model's operators read and write."""
    peak_values: int
    """The peak number of activation values in memory, over all measured studies."""
    parameters: int
    images: int
    """The number of images or volumes that the model's encoders receive, or 0 if it has no convolution."""
    resolution: int
    """The size of an average encoder image, as the side of a square with the same number of pixels."""
    encoders: EncoderWork | None = None
