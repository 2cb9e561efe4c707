"""Python runs this at the start of every process of a kernel under test.

It hides what Kaggle's image lacks, and injects the faults that SABOTAGE names, as JSON. Its notes go into
the folder SABOTAGE_NOTES.
"""

import atexit
import collections
import errno
import json
import os
import pathlib
import pickle
import signal
import sys
import time
import zlib
from importlib.machinery import PathFinder

FAULTS = json.loads(os.environ["SABOTAGE"])
NOTES = pathlib.Path(os.environ["SABOTAGE_NOTES"])
HIDDEN = {"kneec", "kneec_templates", "gdcm", "imagecodecs", "pylibjpeg", "transformers"}
HIDDEN.update(FAULTS.pop("hide", ()))
PATCHES = []


class Finder:
    def find_spec(self, name, path, target=None):
        patches = [patch for module, patch in PATCHES if module == name and patch.__name__ in FAULTS]
        if not patches or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module

        def patched(module):
            execute(module)
            for patch in patches:
                patch(module, FAULTS[patch.__name__])

        spec.loader.exec_module = patched
        return spec


def after_importing(module):
    def register(patch):
        PATCHES.append((f"kneec_runtime.{module}", patch))
        return patch

    return register


def around(owner, name):
    """Replaces a function with one that is given the original first."""
    original = getattr(owner, name)
    return lambda new: setattr(owner, name, lambda *args, **kwargs: new(original, *args, **kwargs))


def note(topic, text):
    with (NOTES / topic).open("a") as file:
        file.write(f"{text}\n")


def ticket(counter):
    """0, 1, 2 and so on, across processes."""
    with (NOTES / f"{counter}.tickets").open("ab", buffering=0) as file:
        file.write(b".")
        return file.tell() - 1


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@after_importing("engine.reader_service")
def keep_volumes(module, _):
    @around(module.ReaderService, "read")
    def _(read, self, study, path):
        reply = read(self, study, path)
        _, sent = pickle.loads(pathlib.Path(path).read_bytes())
        volumes = {name: (volume.pixels, volume.present) for name, volume in sent.items()}
        (NOTES / f"{study.uid}.volumes").write_bytes(pickle.dumps(volumes))
        return reply


@after_importing("engine.reader_service")
def kill_reader(module, times_by_study):
    @around(module.ReaderService, "read")
    def _(read, self, study, path):
        if study.uid in times_by_study and ticket(study.uid) < times_by_study[study.uid]:
            die()
        return read(self, study, path)


@after_importing("inputs.files")
def stale_mount(module, opens):
    @around(module, "open_slice")
    def _(open_slice, path):
        if opens == "all" or ticket("open") in opens:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return open_slice(path)


@after_importing("inputs.files")
def faltering_mount(module, numbers):
    """One file in ten gives one of these errors at every other open."""
    opens = collections.Counter()

    @around(module, "open_slice")
    def _(open_slice, path):
        opens[path] += 1
        place = zlib.crc32(path.partition("_series/")[2].encode())
        if place % 10 == 0 and opens[path] % 2 == place // 10 % 2:
            note("faltered", path)
            number = numbers[place % len(numbers)]
            raise OSError(number, os.strerror(number))
        return open_slice(path)


@after_importing("engine.lane_service")
def kill_lane(module, calls):
    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        return die() if ticket("predict") in calls else predict(*arguments)


@after_importing("engine.reader_service")
def kill_while_writing(module, writes):
    """The buffer is left with half a study."""

    @around(module, "write_study")
    def _(write, path, *arguments):
        write(path, *arguments)
        if ticket("write") in writes:
            os.truncate(path, pathlib.Path(path).stat().st_size // 2)
            die()


@after_importing("engine.reader_service")
def full_buffer(module, _):
    module.write_study = no_space


@after_importing("engine.reader_service")
def stop_reader(module, reads):
    @around(module.ReaderService, "read")
    def _(read, *arguments):
        return freeze() if ticket("stop reader") in reads else read(*arguments)


@after_importing("engine.lane_service")
def stop_lane(module, calls):
    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        return freeze() if ticket("stop lane") in calls else predict(*arguments)


@after_importing("engine.pipeline")
@after_importing("engine.workers")
def settings(module, values):
    """Replaces constants of the engine, which are given by name."""
    vars(module).update({name: value for name, value in values.items() if hasattr(module, name)})


@after_importing("engine.lane_service")
def slow_lane(module, seconds):
    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        time.sleep(seconds)
        note("predicted", len(list(NOTES.glob("*.volumes"))))
        return predict(*arguments)


@after_importing("engine.lane_service")
def not_finite(module, calls):
    import torch

    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        if ticket("finite") not in calls:
            return predict(*arguments)
        with torch.nn.modules.module.register_module_forward_hook(
            lambda layer, _, output: output * torch.nan if isinstance(layer, torch.nn.Conv2d) else None
        ):
            return predict(*arguments)


@after_importing("models.device")
def gpus(module, names):
    module.visible_gpus = lambda: names


@after_importing("models.device")
def as_on_a_gpu(module, trouble):
    """The CPU takes the GPU's route: fp16 and fixed batches. First convolutions note their input."""
    import torch

    module.open_device = lambda *_: module.Device(torch.device("cpu"), "cpu", half=True, fixed_batches=True)

    def watch(layer, given, output):
        if not isinstance(layer, torch.nn.Conv2d) or layer.in_channels != 3 or not STREAMING:
            return None
        if len(output) > trouble.get("most_images", len(output)):
            raise torch.OutOfMemoryError("CUDA out of memory")
        note("batches", f"{output.dtype} {list(given[0].shape)}")
        if output.dtype == torch.float16 and ticket("batch") in trouble.get("overflow", ()):
            return output * 1e4 * 1e4
        return None

    torch.nn.modules.module.register_module_forward_hook(watch)


STREAMING = []


@after_importing("engine.lane_service")
def as_on_a_gpu(module, _):  # noqa: F811 (one fault, in two modules)
    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        STREAMING.append(True)
        return predict(*arguments)


@after_importing("engine.lane_service")
def routes(_, faults_by_resolution):
    import route_faults

    route_faults.plant(faults_by_resolution, STREAMING)


@after_importing("engine.lane_service")
def count_threads(module, _):
    import torch

    @around(module.LaneService, "predict")
    def _(predict, *arguments):
        note("threads", torch.get_num_threads())
        return predict(*arguments)


@after_importing("engine.workers")
def full_shared_memory(_, __):
    import _multiprocessing
    import _posixshmem

    _posixshmem.shm_open = _multiprocessing.SemLock = no_space


@after_importing("models.device")
def full_shared_memory(module, _):  # noqa: F811 (one fault, in two modules)
    module.torch.UntypedStorage._share_fd_cpu_ = module.torch.UntypedStorage._share_filename_cpu_ = no_space


@after_importing("engine.outputs")
def full_disk(_, name):
    @around(pathlib.Path, "write_bytes")
    def _(write, path, content):
        if name not in path.name:
            return write(path, content)
        write(path, content[: len(content) // 2])
        return no_space()


def audit(event, arguments):
    if event in ("os.fork", "os.forkpty"):
        note("forks", os.getpid())
    elif event in ("os.scandir", "os.listdir") and str(arguments[0]).startswith(os.environ["KNEEC_INPUT"]):
        note("listed", arguments[0])


sys.modules.update(dict.fromkeys(HIDDEN))
sys.meta_path.insert(0, Finder())
if FAULTS.get("on_kaggle"):
    os.environ["KAGGLE_KERNEL_RUN_TYPE"] = "Batch"
if FAULTS.get("audit"):
    sys.addaudithook(audit)
if FAULTS.get("abort_at_exit"):
    atexit.register(os.abort)
