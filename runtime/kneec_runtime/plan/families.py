"""Families, their members, and where the members' weights are mounted."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.code import Plugin
from kneec_runtime.plan.identity import NotHashed
from kneec_runtime.plan.inputs import Input
from kneec_runtime.plan.measurements import EncoderWork, StudyCompute

Feed = Literal["bag", "slot", "token"]
"""How a volume becomes encoder images, and how their features reach the head.

bag:   windows of three neighbouring slices, all given to the head at once.
slot:  window j of every slot is one forward pass; the passes' probabilities are pooled.
token: every slice alone, copied to three channels.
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
"""A learned step is named by this and its input's name, which no family's name can be."""


@cache
def head_feeds() -> dict[str, Feed]:
    """Every built-in head with its feed, from file names alone: the compiler has no torch to import them."""
    heads = Path(__file__).parents[1] / "models" / "heads"
    return {file.stem: feed for feed in get_args(Feed) for file in sorted((heads / feed).glob("[!_]*.py"))}


class Mount(Frozen):
    """Something that Kaggle attaches to the kernel."""

    kind: Literal["dataset", "model", "kernel"]
    owner: str | None
    """None stands for the account that pushes."""
    slug: str
    """For a model, `model/framework/variation/version`."""
    upload: bool = False
    """True for the private dataset that `push` makes from a family's local files."""

    def __str__(self) -> str:
        return f"{self.owner}/{self.slug}" if self.owner else self.slug


class Part(Frozen):
    """One state dictionary: a file, or the value under a dotted key inside it."""

    source: str
    file: str
    mount: Mount
    key: str | None = None
    sha256: str | None = None
    size: int | None = None

    @property
    def mounted_file(self) -> str:
        return uploaded_name(self.file) if self.mount.upload else self.file


def uploaded_name(file: str) -> str:
    """Kaggle skips folders in an upload, rewrites odd characters and unpacks what is named as an archive."""
    name = "".join(c if c.isascii() and (c.isalnum() or c in "._-") else f"-{ord(c):x}-" for c in file)
    return (
        f"{name}.bin"
        if name.lower().endswith((".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z"))
        else name
    )


class Member(Frozen):
    name: str
    checkpoint: Part
    fold: int | None = None
    stages: tuple[str, ...] = ()
    """From the lock: for each stage of the encoder, a digest of its weights and of all before it.

    A plug-in has those of the timm encoders inside it, and then one for the whole module.
    """
    extra_files: tuple[tuple[str, Part], ...] = ()
    """Other files that a plug-in model reads, each with its name in `context.extra_files`."""


class BuiltinModel(Frozen):
    kind: Literal["builtin"] = "builtin"
    encoder: str
    head: str
    features: Features = "cls_mean"
    slot_prior: bool = False

    @property
    def feed(self) -> Feed:
        return head_feeds()[self.head]


class PluginModel(Frozen):
    kind: Literal["plugin"] = "plugin"
    code: Plugin

    @property
    def feed(self) -> Feed:
        return "bag"


Model = Annotated[BuiltinModel | PluginModel, Field(discriminator="kind")]


class Compute(Frozen):
    """What `lock` counted on one member."""

    stage_gmac: tuple[float, ...]
    """Billions of multiply-adds an image, for each stage of the encoder.

    A plug-in or an encoder of an unknown layout is one stage, and no other is. These keep fp32 weights.
    """
    stage_parameters: tuple[int, ...]
    activation_values: int
    """The most values that are alive at once while one image is encoded.

    For a plug-in, those of a whole study over the images in one of a GPU's batches.
    """
    stage_traffic: Annotated[tuple[int, ...], NotHashed] = ()
    """The values that each stage's plain operators read and write for one image. Older locks lack it."""
    encoders: Annotated[EncoderWork | None, NotHashed] = None
    """For a plug-in."""


class Family(Frozen):
    name: str
    group: str
    model: Model
    resolution: int
    """0, as is `windows`, for a model that takes its input's arrays as they are."""
    windows: int
    """bag on `stack` or a plug-in recipe: windows a study. bag on `slots`, and slot: windows a slot.
    token: slices a slot, always all of them."""
    members: tuple[Member, ...]
    view: View = "plain"
    pooling: tuple[Pooling, ...] = ()
    """For the slot feed, one for each of the family's findings; empty means the mean throughout."""
    encoder_weights: Part | None = None
    """One frozen encoder for all members, whose checkpoints then hold only heads."""
    rename: tuple[tuple[str, str], ...] = ()
    """Saved key prefixes and what replaces each. Only the longest that a key has is replaced."""
    compute: Compute | None = None
    seconds_per_study: float | None = None
    """The user's own price for one member at this plan's window count."""
    compiled: bool = False
    """Whether the profile asks for the compiled route. The catalog's `route` overrides it."""
    route: Route | None = None
    """The route that the catalog pins. By default each lane chooses one."""
    ignore: tuple[str, ...] = ()
    """Prefixes of saved keys that the model lacks, and of saved settings that do not apply."""
    findings: tuple[str, ...] = ()
    """The model's outputs, in their order. Empty stands for all the competition's findings."""
    measured: Annotated[StudyCompute | None, NotHashed] = None
    """In place of `compute`, for a model that takes arrays."""
    window_counts: Annotated[tuple[int, ...], NotHashed] = ()
    """In an OOF run, all the counts at which the family is predicted: in ascending order, with `windows`."""
    seconds_scale: Annotated[float, NotHashed] = 1.0
    """For a `seconds_per_study` that `like` copied: the family's windows over the original's."""

    @property
    def declared_seconds(self) -> float | None:
        """The user's own price for one member, at this family's windows."""
        return self.seconds_per_study and self.seconds_per_study * self.seconds_scale

    @property
    def found_encoders(self) -> EncoderWork | None:
        """The timm encoders that a lane accelerates inside a user's module, as far as the lock knows."""
        counted = self.measured or self.compute
        return counted.encoders if counted and self.route not in ("autocast", "fp32") else None

    @property
    def is_step(self) -> bool:
        return self.name.startswith(STEP_PREFIX)

    @property
    def takes_arrays(self) -> bool:
        """Whether the model is given its input's dictionary, rather than windows that kneec makes of it."""
        return not self.resolution

    @property
    def pinned_route(self) -> Route | None:
        """The route that is taken whatever its speed, as long as it works and agrees with fp32."""
        return self.route or ("compiled" if self.compiled else None)

    def parts(self, member: Member) -> tuple[Part, ...]:
        own = (member.checkpoint, *(part for _, part in member.extra_files))
        return (self.encoder_weights, *own) if self.encoder_weights else own

    @property
    def encoded_windows(self) -> int:
        """The windows whose images go through the encoder. Those of a smaller count are among them."""
        return max(self.window_counts, default=self.windows)

    def images(self, settings: Input) -> int:
        """Images that one member is given for a study with every slot present."""
        if self.takes_arrays:
            return (self.measured and self.measured.images) or 1
        each_slot = self.model.feed != "bag" or settings.windows_per_slot
        return self.encoded_windows * (len(settings.slot_sizes) if each_slot else 1)

    @property
    def images_key(self) -> tuple[str, Feed, int, int, View]:
        """Families with equal keys are given the very same images."""
        return (self.group, self.model.feed, self.resolution, self.windows, self.view)


def batch_size(resolution: int, *, cuda: bool) -> int:
    """Images in one encoder call: enough to fill a T4, or few enough to stay in a CPU's cache."""
    pixels = 384**2 * (8 if cuda else 1)
    return min(max(round(pixels / resolution**2), 1), 32)
