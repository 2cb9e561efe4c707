"""Keeps numpy off its AVX-512 sort on AMD's Zen 4, where the AVX2 one is four times as fast."""

import os
import re
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

_VARIABLE = "NPY_DISABLE_CPU_FEATURES"
_CPU_INFO = Path("/proc/cpuinfo")
_ZEN_3_OR_4 = re.compile(rb"AuthenticAMD\s+cpu family\s*: 25\s")
# The name from numpy 2.4 on, then the earlier one. numpy warns about the one that it does not know.
_AVX_512 = "X86_V4 AVX512F"


def import_numpy_with_fast_sort() -> None:
    """Imports numpy with AVX-512 switched off, if this CPU sorts faster without it.

    The environment variable is set only during the import, so that no child process inherits it.
    """
    if not _CPU_INFO.exists() or os.environ.keys() & {_VARIABLE, "NPY_ENABLE_CPU_FEATURES"}:
        return
    with _CPU_INFO.open("rb") as file:
        if not (_ZEN_3_OR_4.search(file.read(200)) and _numpy_is_a_wheel()):
            return
    os.environ[_VARIABLE] = _AVX_512
    try:
        warnings.filterwarnings("ignore", message=f".*{_VARIABLE}")
        import_module("numpy")
    finally:
        del os.environ[_VARIABLE]


def _numpy_is_a_wheel() -> bool:
    """Whether numpy came from a wheel. One compiled for this CPU would refuse to start without AVX-512."""
    spec = find_spec("numpy")
    return bool(spec and spec.origin and Path(spec.origin).parent.with_name("numpy.libs").is_dir())
