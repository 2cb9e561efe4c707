"""The plan's model families and their members."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.code import Plugin
from kneec_runtime.plan.identity import NotHashed
from kneec_runtime.plan.inputs import Input
from kneec_runtime.plan.measurements import EncoderWork, StudyCompute
from kneec_runtime.plan.mounts import Part

Feed = Literal["bag", "slot", "token"]
"""How a volume becomes encoder images, and how their features reach the head.

bag:   windows of three neighbouring slices, all given to the head at once.
slot:  each forward pass takes one window from every slot, and the passes' probabilities are pooled.
token: each slice is one image, copied to three channels.
"""
View = Literal["plain", "reversed", "mirrored"]
Pooling = Literal["mean", "max", "top2"]
Features = Literal["cls_mean", "cls_mean_focal"]
Route = Literal["compiled", "eager", "autocast", "fp32"]
"""The ways to run an encoder, fastest first.

compiled: rewritten for inference and passed through `torch.compile`; in fp16 on a GPU.
eager:    rewritten for inference; in fp16 on a GPU.
autocast: the plain module under fp16 autocast. A CPU skips this route.
fp32:     the plain module in fp32, which the others must agree with.
"""

STEP_PREFIX = "input:"
"""A learned step's name is this prefix plus its input's name. No family can have such a name."""


@cache
def head_feeds() -> dict[str, Feed]:
    """Maps each built-in head to its feed. It reads file names, since the compiler cannot import torch."""
    heads = Path(__file__).parents[1] / "models" / "heads"
    return {file.stem: feed for feed in get_args(Feed) for file in sorted((heads / feed).glob("[!_]*.py"))}


class Member(Frozen):
    """One trained checkpoint of a family, usually one cross-validation fold."""

    name: str
    checkpoint: Part
    fold: int | None = None
    stages: tuple[str, ...] = ()
    """For each encoder stage, a hash of the weights up to and including it, as recorded in the lock."""
    extra_files: tuple[tuple[str, Part], ...] = ()
    """Other files that a plug-in model reads, each paired with its name in `context.extra_files`."""


class BuiltinModel(Frozen):
    """A model made of a timm encoder and one of kneec's built-in heads."""

    kind: Literal["builtin"] = "builtin"
    encoder: str
    head: str
    features: Features = "cls_mean"
    slot_prior: bool = False

    @property
    def feed(self) -> Feed:
        return head_feeds()[self.head]


class PluginModel(Frozen):
    """A model that a function in the user's own code builds."""

    kind: Literal["plugin"] = "plugin"
    code: Plugin

    @property
    def feed(self) -> Feed:
        return "bag"


Model = Annotated[BuiltinModel | PluginModel, Field(discriminator="kind")]


class Compute(Frozen):
    """The arithmetic and memory that one member needs, as counted by `kneec lock`."""

    stage_gmac: tuple[float, ...]
    """For each encoder stage, the billions of multiply-adds for one image.

    There is a single stage only for a plug-in or an encoder of unknown layout, which keep fp32 weights.
    """
    stage_parameters: tuple[int, ...]
    activation_values: int
    """The peak number of activation values in memory while one image is encoded.

    For a plug-in, it is the peak for a whole study, divided by the number of images in a GPU batch.
    """
    stage_traffic: Annotated[tuple[int, ...], NotHashed] = ()
    """For each stage, the values that its operators read and write for one image. Older locks lack it."""
    encoders: Annotated[EncoderWork | None, NotHashed] = None
    """The timm encoders that were found inside a plug-in model, if any."""


class Family(Frozen):
    """A set of checkpoints (members) that share one model architecture and one input."""

    name: str
    group: str
    model: Model
    resolution: int
    """The encoder's input size in pixels. It and `windows` are 0 if the model takes arrays unchanged."""
    windows: int
    """The number of windows that the model sees, for each slot or for the whole study.

    It is for the whole study with a bag head on the `stack` recipe or on a plug-in recipe. Otherwise it is
    for each slot. A token head always takes all of a slot's slices.
    """
    members: tuple[Member, ...]
    view: View = "plain"
    pooling: tuple[Pooling, ...] = ()
    """How a slot head's passes are pooled for each finding. If it is empty, all findings use the mean."""
    encoder_weights: Part | None = None
    """The weights of a frozen encoder that all members share. Their checkpoints then hold only heads."""
    rename: tuple[tuple[str, str], ...] = ()
    """Pairs of a checkpoint key prefix and its replacement. Only the longest matching prefix is applied."""
    compute: Compute | None = None
    seconds_per_study: float | None = None
    """The seconds that one member takes for a study, if the user declared them in the catalog."""
    compiled: bool = False
    """Whether the profile asks for the compiled route. The catalog's `route` overrides it."""
    route: Route | None = None
    """The route that the catalog pins. By default each lane chooses one."""
    ignore: tuple[str, ...] = ()
    """Prefixes of the checkpoint keys and saved settings that are skipped during loading."""
    findings: tuple[str, ...] = ()
    """The findings that the model predicts, in output order. If it is empty, the model predicts all."""
    measured: Annotated[StudyCompute | None, NotHashed] = None
    """The measured work of a model that takes arrays. It replaces `compute` for such a model."""
    window_counts: Annotated[tuple[int, ...], NotHashed] = ()
    """In an OOF run, every window count to predict at, in ascending order. It includes `windows`."""
    seconds_scale: Annotated[float, NotHashed] = 1.0
    """Scales a `seconds_per_study` that was inherited through `like` to this family's window count."""

    @property
    def declared_seconds(self) -> float | None:
        """The user's declared seconds for one member and study, scaled to this family's window count."""
        return self.seconds_per_study and self.seconds_per_study * self.seconds_scale

    @property
    def found_encoders(self) -> EncoderWork | None:
        """The timm encoders that a lane accelerates inside a user's module, as far as the lock knows."""
        counted = self.measured or self.compute
        return counted.encoders if counted and self.route not in ("autocast", "fp32") else None

    @property
    def is_step(self) -> bool:
        """Whether this is a learned step: a model that produces another model's input."""
        return self.name.startswith(STEP_PREFIX)

    @property
    def takes_arrays(self) -> bool:
        """Whether the model receives its input's arrays unchanged, rather than windows cut from a volume."""
        return not self.resolution

    @property
    def pinned_route(self) -> Route | None:
        """The route that is used regardless of its speed, provided that it works and agrees with fp32."""
        return self.route or ("compiled" if self.compiled else None)

    def parts(self, member: Member) -> tuple[Part, ...]:
        """Returns every file that a member loads: any shared encoder, its checkpoint and its extra files."""
        own = (member.checkpoint, *(part for _, part in member.extra_files))
        return (self.encoder_weights, *own) if self.encoder_weights else own

    @property
    def encoded_windows(self) -> int:
        """The number of windows that are encoded: the largest count, whose windows include the others'."""
        return max(self.window_counts, default=self.windows)

    def images(self, settings: Input) -> int:
        """Returns the number of images that one member receives for a study with every slot present."""
        if self.takes_arrays:
            return (self.measured and self.measured.images) or 1
        each_slot = self.model.feed != "bag" or settings.windows_per_slot
        return self.encoded_windows * (len(settings.slot_sizes) if each_slot else 1)

    @property
    def images_key(self) -> tuple[str, Feed, int, int, View]:
        """A key that is equal for families that receive identical images, so that they can share them."""
        return (self.group, self.model.feed, self.resolution, self.windows, self.view)


def batch_size(resolution: int, *, cuda: bool) -> int:
    """Returns an encoder's batch size: large enough to fill a T4, or small enough for a CPU's cache."""
    pixels = 384**2 * (8 if cuda else 1)
    return min(max(round(pixels / resolution**2), 1), 32)
