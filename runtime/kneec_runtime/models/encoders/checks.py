"""Runs an unmodified encoder, to get the reference output that its faster forms are compared with."""

from torch import Tensor

from kneec_runtime.errors import RunError
from kneec_runtime.models.device import Device, is_out_of_memory, without_cudnn_benchmark
from kneec_runtime.models.images import Preprocessor, seeded_windows
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.network import Network


def probe(loaded: LoadedMember, device: Device) -> Tensor:
    """Returns a reproducible test image, preprocessed for a member's encoder."""
    size = loaded.family.resolution
    image: Tensor = Preprocessor(size, loaded.normalisation)(seeded_windows(1, size))
    return image.to(device.target)


@without_cudnn_benchmark()
def plain_features(network: Network, image: Tensor) -> Tensor:
    """Runs the unmodified encoder. Raises a clear RunError if it cannot take the family's resolution."""
    architecture = network.architecture
    try:
        return architecture.features(network.backbone, image)
    except (AssertionError, RuntimeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise RunError(
            f"family {network.family.name}: encoder {architecture.name} cannot take an image of "
            f"resolution {architecture.resolution}: {error}"
        ) from error
