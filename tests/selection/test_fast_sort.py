import os
import subprocess
import sys

import pytest

from kneec.cli import fast_sort

VARIABLE = "NPY_DISABLE_CPU_FEATURES"


@pytest.mark.parametrize(
    ("vendor", "family", "given", "changed"),
    [
        ("AuthenticAMD", 25, {}, True),
        ("AuthenticAMD", 26, {}, False),
        ("GenuineIntel", 25, {}, False),
        ("AuthenticAMD", 25, {VARIABLE: ""}, False),
        ("AuthenticAMD", 25, {"NPY_ENABLE_CPU_FEATURES": "X86_V3"}, False),
    ],
)
def test_only_the_slow_cpu_is_steered_and_no_child_inherits_it(
    vendor, family, given, changed, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\n")
    monkeypatch.setattr(fast_sort, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(os, "environ", dict(given))
    at_import = []
    monkeypatch.setattr(fast_sort, "import_module", lambda name: at_import.append(dict(os.environ)))
    fast_sort.import_numpy_with_fast_sort()
    assert (bool(at_import), os.environ) == (changed, given)
    if changed:
        assert VARIABLE in at_import[0]


def test_numpy_is_imported_without_a_warning(tmp_path):
    (tmp_path / "cpuinfo").write_text("vendor_id\t: AuthenticAMD\ncpu family\t: 25\n")
    script = (
        "import pathlib, sys; from kneec.cli import fast_sort; "
        "fast_sort._CPU_INFO = pathlib.Path('cpuinfo'); "
        "fast_sort.import_numpy_with_fast_sort(); assert 'numpy' in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
