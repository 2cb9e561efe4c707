"""A user's module around a timm encoder, beside the built-in family with that encoder and itself untouched.

    python -m benchmarks.own_module [--device cuda:0 --windows 62 --rounds 5 [--compiled]]

Each module calls its encoder in another of the ways that competitors use, and attends over the feature map.
The three lanes take turns on the same study, and the median round after a warm-up is shown. The warm-up holds
the module's proof, whose time is shown apart. The untouched module runs under fp16 autocast on a GPU.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.one_family import one_family, timed
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.models.device import open_device
from kneec_runtime.models.images import seeded_windows
from kneec_runtime.models.lane import Lane
from kneec_runtime.plan import Plugin, PluginModel

# The encoder, its resolution, how the module calls it, and the windows of a CPU's study.
CASES = (
    ("coatnet_rmlp_2_rw_384", 384, "forward_intermediates", 3),
    ("tf_efficientnetv2_s", 384, "forward_features", 8),
    ("convnext_tiny", 384, "features_only", 6),
)
QUICK = (("test_convnext", 64, "features_only", 4),)

MODULE = """
import timm
from torch import nn


class Net(nn.Module):
    def __init__(self, name, call):
        super().__init__()
        self.call = call
        if call == "features_only":
            self.encoder = timm.create_model(name, features_only=True, out_indices=(-1,))
            width = self.encoder.feature_info.channels()[-1]
        else:
            self.encoder = timm.create_model(name, num_classes=0)
            width = self.encoder.num_features
        self.score, self.value = nn.Linear(width, 12), nn.Linear(width, 12)

    def forward(self, batch):
        images = batch.images[batch.mask]
        if self.call == "forward_intermediates":
            maps = self.encoder.forward_intermediates(images, indices=1, intermediates_only=True)[-1]
        elif self.call == "forward_features":
            maps = self.encoder.forward_features(images)
        else:
            maps = self.encoder(images)[-1]
        tokens = maps.flatten(2).transpose(1, 2).flatten(0, 1)
        return (self.score(tokens).softmax(0) * self.value(tokens)).sum(0, keepdim=True)


def build(context):
    return Net(**context.options)
"""


def lanes_of(options, call, device):
    """The built-in family, the user's module, and the same module untouched."""
    with one_family(options) as (plan, paths):
        built_in = Lane(plan, paths, device)
    settings = json.dumps({"name": options.encoder, "call": call})
    model = PluginModel(code=Plugin(file="net.py", function="build", source=MODULE, options_json=settings))
    own, untouched = (
        plan.model_copy(update={"families": (plan.families[0].model_copy(update={"model": model} | more),)})
        for more in ({}, {"route": "autocast"})
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: Path(folder) / part.file for part in own.parts}
        write_stand_ins(own, paths)
        return plan.groups[0].input, (built_in, Lane(own, paths, device), Lane(untouched, paths, device))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--windows", type=int, help="by default, as many as take a CPU a second or two")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compiled", action="store_true", help="both fast lanes use torch.compile")
    parser.add_argument("--quick", action="store_true", help="one tiny encoder")
    given = parser.parse_args()
    device = open_device(given.device, given.threads)
    print(f"Seconds a study on {device.name}, {given.threads} threads, with CPU seconds in brackets")
    print(
        "| Encoder | Call | Built-in | Own module | Untouched | Own / built-in "
        "| Untouched / own | Proof | Difference |"
    )
    print("|---" * 9 + "|")
    for encoder, resolution, call, windows in QUICK if given.quick else CASES:
        case = {"encoder": encoder, "resolution": resolution, "windows": given.windows or windows}
        options = argparse.Namespace(**case, members=1, frozen=None, compiled=given.compiled)
        settings, lanes = lanes_of(options, call, device)
        pixels = seeded_windows(sum(settings.slices), settings.size)[:, 0].contiguous().numpy()
        study = {"stack": Volume(pixels, (True,) * len(settings.slices))}
        first, *rounds = (
            [timed(partial(lane.predict, study)) for lane in lanes] for _ in range(1 + given.rounds)
        )
        wall, cpu = (
            [median(run[kind] for run in runs) for runs in zip(*rounds, strict=True)] for kind in (0, 1)
        )
        times = " | ".join(f"{seconds:.2f} ({used:.2f})" for seconds, used in zip(wall, cpu, strict=True))
        found, expected = (run[2].probabilities["net/0"] for run in rounds[-1][1:])
        print(
            f"| {encoder} | {call}, {lanes[1].routes['net/0'].route} | {times} | {wall[1] / wall[0]:.2f} "
            f"| {wall[2] / wall[1]:.2f} | {first[1][0] - wall[1]:.1f} | {abs(found - expected).max():.1e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
