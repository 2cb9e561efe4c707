"""Every command gives the same answer to whether a spec can be built."""

import random

import pytest

from kneec import load_catalog, load_spec
from kneec.oof.selection.budget import Budget, Prices
from kneec.render.kernel import KERNEL_LIMIT, plan_size_bound, render_kernel, runtime_size_bound
from kneec.report.page import write_report
from tests.cost.round_profile import NET, PAIR
from tests.support.small_catalog import command


def with_plugin(folder, name, comment):
    (folder.path / f"{name}.py").write_text(f"def build(*_):\n    pass\n# {comment}\n", encoding="utf-8")
    return folder.family(name, encoder=None, head=None, model=f"{name}.py:build", seconds_per_study=0.1)


@pytest.fixture
def too_large_together(folder):
    size = (KERNEL_LIMIT - runtime_size_bound()) * 2 // 3
    # Each of these takes six bytes in a kernel, so the files themselves stay small.
    return with_plugin(with_plugin(folder, "net", "\u4e00" * (size // 6)), "other", "\u4e01" * (size // 6))


@pytest.mark.parametrize(("text", "status"), [(NET, 0), (PAIR, 1)])
def test_an_oversized_kernel_is_refused_by_every_command(too_large_together, text, status):
    folder, spec = too_large_together, too_large_together.spec(text)
    for result in (
        folder.build(),
        command("plan", spec),
        command("diff", spec, spec, "--fail-on", "unbuildable"),
    ):
        assert (result.exit_code, "kernel would be" in result.stderr) == (status, bool(status))
    write_report(folder.catalog_path, folder.path / "report.html", caps=[])
    assert ("kernel would be" in (folder.path / "report.html").read_text(encoding="utf-8")) == bool(status)


def test_selection_never_chooses_families_whose_kernel_is_too_large(too_large_together):
    budget = Budget(Prices(load_catalog(too_large_together.catalog_path), ["net", "other"]), cap=540)
    assert budget.fits(frozenset([0])) and budget.fits(frozenset([1]))
    assert "kernel would be" in budget.overruns(frozenset([0, 1]))[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_size_bound_is_never_below_the_kernel(folder, seed, monkeypatch):
    rng = random.Random(seed)
    pieces = rng.sample(["'''", "'", '"', "\\", "\xe9", "\U0001f9b5", "\n#", '{"name":', "a"], 1 + seed % 3)
    plan = load_spec(with_plugin(folder, "net", "".join(rng.choices(pieces, k=20_000))).spec()).plan()
    # With this limit, a kernel above the bound is refused.
    monkeypatch.setattr("kneec.render.kernel.KERNEL_LIMIT", runtime_size_bound() + plan_size_bound(plan))
    assert "COMPRESSED_RUNTIME" in render_kernel(plan)
