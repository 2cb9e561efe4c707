"""What `kneec lock` measures by passing studies through a pipeline that works on any arrays."""

from kneec_runtime.plan.base import Frozen


class InputSize(Frozen):
    """The size of one input's arrays."""

    real_studies: int
    """How many real studies were measured. 0 means one phantom."""
    mean_bytes: int
    max_bytes: int
    files: int
    """The DICOM files that its recipe opens for an average study. A learned step opens none."""


class EncoderWork(Frozen):
    """The timm encoders that a lane will find in a user's module, stage by stage."""

    stage_shares: tuple[float, ...]
    """Of the whole module's multiply-adds."""
    stage_parameters: tuple[int, ...]
    padding: float
    """The images that a GPU encodes, with its last batches padded, for each one that the module gives."""


class StudyCompute(Frozen):
    """The work of one member on an average study."""

    gmac: float
    traffic_values: int
    """The values that its operators read and write."""
    peak_values: int
    """The most values that were alive at once, in any study."""
    parameters: int
    images: int
    """The images or volumes that its encoders are given, or 0 if it has no convolution."""
    resolution: int
    """The side of a square with as many pixels as one of those images."""
    encoders: EncoderWork | None = None
