"""The time from one study's volume to its probabilities, in a lane and as a notebook does it.

    python -m benchmarks.models [--device cuda:0 --members 5 --windows 62 [--compiled]]
    python -m benchmarks.models --encoder vit_small_patch14_dinov2 --resolution 336 \\
        --members 5 --frozen 6 --windows 8

The notebook is eager timm in batches of 16: fp32 on a CPU, fp16 autocast on a GPU. The two take turns on the
same stand-in weights, and the median of three rounds after a warm-up is shown. No two windows are equal, and
without `--frozen` no members share a stage, so the lane skips nothing.
"""

from benchmarks.one_family import one_family, options_of, report, timed
from benchmarks.plain_models import BATCH, PlainFamily
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.device import open_device
from kneec_runtime.models.images import seeded_windows
from kneec_runtime.models.lane import Lane

ROUNDS = 3


def main():
    options = options_of(__doc__, members=1, windows=BATCH)
    device = open_device(options.device, options.threads)
    with one_family(options) as (plan, paths):
        settings = plan.groups[0].input
        notebook = PlainFamily(plan.families[0], settings, paths, plan.competition.findings, device.target)
        lane = Lane(plan, paths, device)
    pixels = seeded_windows(sum(settings.slices), settings.size)[:, 0].contiguous().numpy()
    volume = Volume(pixels, (True,) * len(settings.slices))
    routes = (
        lambda: notebook.predict(volume.pixels, volume.present),
        lambda: lane.predict({"stack": volume}).probabilities,
    )
    rounds = [[timed(route) for route in routes] for _ in range(1 + ROUNDS)][1:]
    plain, ours = (sorted(runs, key=lambda run: run[0])[ROUNDS // 2] for runs in zip(*rounds, strict=True))
    report(options, device, plain, ours)
    gap = max(abs(plain[2][name] - ours[2][name]).max() for name in plain[2])
    print(f"  {options.windows} windows; probabilities differ by at most {gap:.1e}")


if __name__ == "__main__":
    main()
