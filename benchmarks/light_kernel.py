"""CPU seconds a study of a whole kernel with near-free models, beside the plain loader.

    python -m benchmarks.light_kernel

The rendered kernel reads full-size phantoms into the pair's two inputs, and two CPU lanes give a few windows
of each to a tiny encoder. Its time is the user and system time of its whole process tree. The plain loader
only makes the same two volumes, in this process, and its imports are never counted. The page cache is warm.

The time with start-up is measured from outside. The time without it is all that each process used after it
became ready, warming up included, which the receipt adds up. Start-up is mostly each lane's import of torch.
The kernel reads every phantom several times, through links, as a stand-in for a larger test set.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import cv2
import yaml

from benchmarks.plain_loader import load
from benchmarks.reading import CASES
from benchmarks.studies import add_linked_copies
from kneec.spec.spec import load_spec
from kneec.workflows.run.workspace import workspace
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms

HIDDEN_STUDIES = 1322


def light_spec(folder, windows):
    inputs = {f"input{index}": one.model_dump(mode="json") for index, one in enumerate(CASES["the pair"])}
    model = {"encoder": "test_resnet", "resolution": 32, "head": "window_attention", "windows": windows}
    model |= {"source": "here", "seconds_per_study": 0.001}
    families = {name: model | {"input": name, "checkpoints": f"{name}.pt"} for name in inputs}
    catalog = {"inputs": inputs, "sources": {"here": {"local": "."}}, "families": families}
    (folder / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    (folder / "light.yaml").write_text(yaml.safe_dump({"families": list(families), "reducer": "prob"}))
    return load_spec(folder / "light.yaml")


def plain_seconds(data, plan):
    """CPU seconds a study, after one study that warms the loader up."""
    cv2.setNumThreads(1)
    studies, times = list_studies(data, plan.competition, "test"), []
    for study in [studies[0], *studies]:
        started = time.process_time()
        for group in plan.groups:
            load(data, "test", study.uid, group.input)
        times.append(time.process_time() - started)
    return sum(times[1:]) / len(studies)


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def kernel_seconds(space, plan, output):
    """CPU seconds of the kernel's process tree, and its receipt."""
    started = children_seconds()
    receipt = space.run(plan, output, "cpu,cpu", lambda _: None)
    assert not (receipt.damage.failed or receipt.restarts)
    return children_seconds() - started, receipt


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=16, help="distinct phantom studies")
    parser.add_argument("--repeats", type=int, default=15, help="how often the kernel reads each")
    parser.add_argument("--windows", type=int, default=4, help="of each input; a GPU would build the rest")
    parser.add_argument("--seed", type=int, default=4101)
    options = parser.parse_args()
    few, many = options.studies, options.studies * options.repeats
    with tempfile.TemporaryDirectory(prefix="kneec-light-") as name, workspace() as space:
        folder = Path(name)
        spec = light_spec(folder, options.windows)
        plan = space.stand_in(spec.catalog, spec.plan(), phantoms=0, seed=0)
        data = space.data(plan)
        write_phantoms(data, plan.competition, few, seed=options.seed)
        plain = plain_seconds(data, plan)
        add_linked_copies(data, plan.competition, many)
        total, receipt = kernel_seconds(space, plan, folder / "output")
    reading = receipt.seconds.reading_cpu / many
    lanes = sum(lane.cpu_seconds for lane in receipt.lanes) / many
    each = reading + lanes
    start_up = total - many * each
    print(f"Start-up takes {start_up:.1f} CPU s. After it, a study takes {reading:.3f} s in the")
    print(f"{receipt.readers} readers and the main process, and {lanes:.3f} s in the lanes.\n")
    print("| CPU seconds a study | Plain loader | Whole kernel | Ratio |\n|---|---|---|---|")
    for label, seconds in {
        "without start-up": each,
        f"with start-up, {many} studies": total / many,
        f"with start-up, {HIDDEN_STUDIES:,} studies (projected)": each + start_up / HIDDEN_STUDIES,
    }.items():
        print(f"| {label} | {plain:.3f} | {seconds:.3f} | {plain / seconds:.1f}× |")


if __name__ == "__main__":
    main()
