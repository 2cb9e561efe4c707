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
    """The timm encoders that a lane will find in a user's module, stage by stage."""

    stage_shares: tuple[float, ...]
    """Of the whole module's multiply-adds."""
    stage_parameters: tuple[int, ...]
    padding: float
    """The images that a GPU encodes, with its last batches padded, for each one that the module gives."""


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
    """The side of a square with as many pixels as one of those images."""
    encoders: EncoderWork | None = None
