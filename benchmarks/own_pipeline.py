"""A whole kernel around one of the example repositories, beside that repository's own script.

    python -m benchmarks.own_pipeline [--example attention_bag]

Both predict the same full-size phantoms with the same checkpoints, on all cores of this machine, and are
timed from their start to their exit. The repository's config is used as it is committed. The script has a
DataLoader or a pool of workers, and the kernel has the two CPU lanes that `kneec run` gives it.

The second row adds 10 ms to every open of a DICOM file, by one hook in every process of both sides. The page
cache is warm throughout.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import yaml

from benchmarks.example_pipelines import FAMILIES, ExamplePipelines
from benchmarks.light_kernel import children_seconds
from benchmarks.studies import write_repeated_phantoms
from kneec.spec.spec import load_spec
from kneec.workflows.lock.update import lock
from kneec.workflows.run.local import run

SLOW_OPENS = Path(__file__).parent / "slow_opens"


def seconds(work, *arguments, **options):
    """Wall seconds, and the CPU seconds of the processes that the work started."""
    wall, cpu = time.perf_counter(), children_seconds()
    work(*arguments, **options)
    return time.perf_counter() - wall, children_seconds() - cpu


def locked_spec(folder, families):
    (folder / "timed.yaml").write_text(yaml.safe_dump({"families": families, "reducer": "prob"}))
    problems = lock(load_spec(folder / "timed.yaml").catalog, families).problems
    assert not problems, problems
    return load_spec(folder / "timed.yaml")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--example", choices=FAMILIES, default="attention_bag")
    parser.add_argument("--studies", type=int, default=12)
    parser.add_argument("--seed", type=int, default=4301)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kneec-own-") as name:
        data, output = Path(name, "data"), Path(name, "output")
        examples = ExamplePipelines.create(Path(name, "examples"), {options.example: {}})
        spec = locked_spec(examples.folder, FAMILIES[options.example])
        write_repeated_phantoms(data, spec.plan().competition, options.studies, options.seed)
        print(f"| {options.example}, {options.studies} studies | Its script | Kernel | Ratio | Difference |")
        print("|---|---|---|---|---|")
        slow_path = os.pathsep.join(filter(None, [str(SLOW_OPENS), os.environ.get("PYTHONPATH")]))
        for label, variables in {"local disk": {}, "10 ms an open": {"PYTHONPATH": slow_path}}.items():
            with patch.dict(os.environ, variables):
                script = seconds(examples.infer, options.example, data)
                kernel = seconds(run, spec, data, output, devices="cpu,cpu", listener=lambda _: None)
            times = " | ".join(f"{wall:.1f} s ({cpu:.1f} CPU s)" for wall, cpu in (script, kernel))
            difference = max(examples.differences(spec.plan(), output).values())
            print(f"| {label} | {times} | {script[0] / kernel[0]:.2f}× | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
