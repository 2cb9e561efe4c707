"""Locking, pricing, guarding and diffing a pipeline of any arrays with a learned step."""

import shutil

import pytest

from kneec import load_catalog, load_spec
from kneec.base.errors import CheckError
from kneec.cost.estimate import estimate
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local import phantom
from kneec_runtime.local.samples import TYPICAL_PHANTOM_SEED
from tests.support.fingerprints import fingerprint_of
from tests.support.pipeline_project import STEP, Pipeline
from tests.support.small_catalog import command


@pytest.fixture
def team(tmp_path, jobs, monkeypatch):
    def small_phantoms(*arguments, seed):
        return phantom.write_phantoms(*arguments, seed=seed, scale=0.1)

    monkeypatch.setattr("kneec_runtime.local.samples.write_phantoms", small_phantoms)
    (tmp_path / "new").mkdir()
    return Pipeline(tmp_path / "new").train()


def locked(team, *flags):
    result = team.lock(*flags)
    assert result.exit_code == 0, result.output
    return load_catalog(team.catalog_path).lock.families


def fingerprints(team):
    catalog = load_catalog(team.catalog_path)
    return {name: fingerprint_of(catalog, family) for name, family in catalog.families.items()}


def test_a_pipeline_without_a_price_builds_once_it_is_locked(team, jobs):
    refused = command("build", team.spec_path, "-o", team.path / "out")
    assert (
        refused.exit_code and "run `kneec lock`" in refused.output and "seconds_per_study" in refused.output
    )
    entries = locked(team)
    assert command("build", team.spec_path, "-o", team.path / "out").exit_code == 0
    whole, cropped, step = entries["whole"], entries["cropped"], entries["input:joint"]
    images = whole.measured.images
    assert (whole.input_size.files, whole.input_size.real_studies) == (images, 0)
    assert whole.input_size.max_bytes == images * (24 * 24 * 4 + 8)
    assert (cropped.input_size.files, cropped.input_size.max_bytes) == (0, images * (16 * 16 * 4 + 8))
    assert (whole.measured.resolution, cropped.measured.resolution) == (24, 16)
    assert whole.measured.gmac == pytest.approx((images * 22 * 22 * 9 * 6 + 6 * 12) / 1e9, abs=1e-6)
    assert step.measured.gmac == pytest.approx(images * 24 * 24 * 9 / 1e9, abs=1e-6)
    assert whole.measured.peak_values >= images * 22 * 22 * 6
    assert team.plan().unpinned == ()
    assert team.lock().output.count("unchanged") == 3 and len(jobs) == 1


def test_the_phantom_is_an_average_study(tmp_path):
    competition = Pipeline(tmp_path).plan().competition
    phantom.write_phantoms(tmp_path, competition, 1, seed=TYPICAL_PHANTOM_SEED)
    (study,) = list_studies(tmp_path, competition, "test")
    assert len(list(study.folder.glob("*/*"))) == pytest.approx(186, rel=0.03)
    assert len({(row.plane, row.fat_suppressed) for row in study.series}) == 6


def test_real_studies_replace_the_phantom_and_leave_the_plan_s_hash_alone(team):
    locked(team)
    before = team.plan().sha256, fingerprints(team)
    data, labels = team.write_studies(4)
    shutil.rmtree(data / "test_series" / next(iter(labels)))
    assert locked(team, "--data", data)["whole"].input_size.real_studies == 3
    assert (team.plan().sha256, fingerprints(team)) == before
    assert "measured on 3 studies" in command("plan", team.spec_path, "--detail").output
    team.train(seed=1).train_locator(seed=0)
    assert locked(team)["whole"].input_size.real_studies == 3, "new weights do the same work"


def test_a_step_is_priced_once_and_uploaded_whoever_uses_it(team):
    team.inputs["joint"]["seconds_per_study"] = 3.0
    team.families["whole"] |= {"input": "same_joint", "options": {"other": 1}}
    team.inputs["same_joint"] = dict(team.inputs["joint"])
    locked(team.write())
    spec = load_spec(team.spec_path)
    plan = spec.plan()
    assert [step.name for step in plan.steps] == ["input:joint"]
    lines = {(line.term, line.cause): line.minutes for line in estimate(plan, spec.catalog.profile).lines}
    assert lines["gpu", "input:joint"] == pytest.approx(3.0 * 1322 / 2 / 60)
    (step,) = plan.steps[0].members
    assert step.checkpoint.mount.upload and step.checkpoint.mount in plan.mounts


def test_memory_is_priced_by_the_measured_arrays(team):
    def host_gib():
        locked(team, *(f"--accept-geometry={name}" for name in ("whole", "cropped", "input:joint")))
        return estimate(team.plan(), load_catalog(team.catalog_path).profile).host_gib

    small = host_gib()
    team.edit("team/adapter.py", '"planes": planes}', '"planes": planes, "more": bytearray(2**23)}')
    assert host_gib() > small + 1


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("team/locate.py", "self.crop(arrays[", "0.5 * self.crop(arrays["),
        ("weights/locator.pt", None, None),
        ("team/teamsrc/data.py", "[:2]", "[:3]"),
    ],
)
def test_a_change_before_a_family_trips_its_geometry_guard_and_shows_in_diff(team, file, old, new):
    locked(team)
    before, former = fingerprints(team), shutil.copytree(team.path, team.path.with_name("old"))
    team.edit(file, old, new) if old else team.train_locator(seed=5)
    after = fingerprints(team)
    assert after["cropped"] != before["cropped"]
    assert (after["whole"] != before["whole"]) == ("data.py" in file)
    shown = command("diff", former / team.spec_path.name, team.spec_path).output
    assert (new or "locator.pt has other bytes") in shown
    assert "cropped's weights were locked with another input geometry" in team.lock().output
    with pytest.raises(CheckError, match="cropped's weights were locked with another input geometry"):
        team.plan()
    locked(team, *(f"--accept-geometry={name}" for name in ("whole", "cropped", "input:joint")))
    assert team.plan().unpinned == ()
    assert "its input changes" in command("diff", former / team.spec_path.name, team.spec_path).output


def test_locking_and_comments_change_no_calculation(team):
    before = fingerprints(team)
    locked(team)
    team.edit("team/locate.py", "def build", "# The locator.\ndef build")
    assert fingerprints(team) == before and team.plan().unpinned == ()


def test_a_spec_locks_the_steps_that_its_families_need(team):
    team.inputs["spare"] = STEP | {"checkpoints": "absent.pt"}
    team.spec["families"] = ["cropped"]
    assert command("lock", team.write().spec_path).exit_code == 0
    assert set(load_catalog(team.catalog_path).lock.families) == {"cropped", "input:joint"}
    whole = team.lock().output
    assert "input:spare cannot be locked, because it has no file" in whole and "kneec lock SPEC" in whole
    (team.path / "weights/fold0.pt").unlink()
    one_spec = command("lock", team.spec_path).output
    assert "has no file" in one_spec and "kneec lock SPEC" not in one_spec


@pytest.mark.parametrize(
    ("file", "old", "line"),
    [
        ("team/teamsrc/data.py", "    images, planes = [], []", 'File "teamsrc/data.py", line 6'),
        ("team/teamsrc/nets.py", "        top = ", 'File "teamsrc/nets.py", line 10'),
        ("team/teamsrc/nets.py", "        features = ", 'File "teamsrc/nets.py", line 21'),
    ],
)
def test_an_error_in_the_team_s_code_shows_its_file_and_line(team, file, old, line):
    indent = old[: len(old) - len(old.lstrip())]
    result = team.edit(file, old, f"{indent}1 / 0\n{old}").lock()
    assert result.exit_code == 1 and line in result.output and "ZeroDivisionError" in result.output
    assert "kneec lock --data DIR" in result.output and "kneec_runtime" not in result.output


def test_code_that_fails_on_the_phantom_is_locked_if_it_has_a_price(team):
    team.edit(
        "team/teamsrc/data.py", "    images, planes", "    assert 'data' in folder.parts\n    images, planes"
    )
    for entry in (team.inputs["joint"], *team.families.values()):
        entry["seconds_per_study"] = 0.5
    result = team.write().lock()
    assert result.exit_code == 0 and "the phantom study failed" in result.output
    assert team.plan().unpinned == () and team.plan().families[0].measured is None
    assert locked(team, "--data", team.write_studies(1)[0])["whole"].measured
