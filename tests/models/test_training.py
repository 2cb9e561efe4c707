"""Training sees the kernel's pixels, and what it saves predicts the same in a lane."""

import math
import re
import shutil

import pytest
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from torch.utils.data import DataLoader, default_collate

import kneec
from benchmarks import plain_models
from kneec_runtime.errors import RunError
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.training import StudyDataset, build_network, read_labels
from tests.models import small
from tests.models.small import COMPETITION, FINDINGS, INPUTS, changed, family, gap, part

PLAN = small.plan(family())
HEADER = ",".join((COMPETITION.columns.study, *FINDINGS))
BLANKS = "," * 11


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    root = tmp_path_factory.mktemp("phantoms")
    labels = write_phantoms(root, COMPETITION, 3, split="train", scale=0.1, plant=True)
    with StudyReader(PLAN.groups) as reader:
        return root, labels, [reader.read(each).volumes for each in list_studies(root, COMPETITION, "train")]


@pytest.mark.parametrize(
    "tested",
    [
        family(head="gated_attention", view="mirrored"),
        family(group="slots", windows=2),
        family("test_vit", "slot_attention", pooling=("max", "top2", "mean") * 4),
        family(head="token_attention", encoder_weights=part("frozen.pt")),
        family(model=small.plugin()),
    ],
    ids=["gated", "window-bag", "slot", "frozen encoder", "plug-in"],
)
def test_a_trained_model_predicts_the_same_in_a_lane(tested, phantoms, tmp_path):
    (root, _, volumes), plan = phantoms, small.plan(tested)
    frozen = small.stand_ins(plan, tmp_path).get(tested.encoder_weights)
    batch, labels = default_collate(list(StudyDataset(plan, "net", root)))
    torch.manual_seed(0)
    network = build_network(plan, "net", encoder_weights=frozen)
    optimiser, losses = torch.optim.Adam(network.parameters(), 2e-4), []
    for _ in range(3):
        optimiser.zero_grad()
        losses.append(torch.nn.functional.binary_cross_entropy_with_logits(network(batch), labels))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    torch.save(network.state_dict(), tmp_path / "net.pt")
    resumed = build_network(plan, "net", encoder_weights=frozen).eval()
    resumed.load_state_dict(torch.load(tmp_path / "net.pt"))
    expected = network.eval()(batch).sigmoid().detach().numpy()
    assert gap(resumed(batch).sigmoid().detach().numpy(), expected) < 1e-6
    lane = small.lane(plan, tmp_path)
    for study, probabilities in zip(volumes, expected, strict=True):
        assert gap(lane.predict(study).probabilities["net/0"], probabilities) < 1e-4


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (1, "spawn")])
def test_every_worker_gives_the_kernels_pixels(workers, start, phantoms, tmp_path):
    root, labels, volumes = phantoms
    dataset = StudyDataset(PLAN, "net", root, cache=tmp_path)
    dataset[0]  # reading before the fork must not leave threads or locks behind
    items = list(DataLoader(dataset, None, num_workers=workers, multiprocessing_context=start))
    assert dataset.studies == list(labels) and len(list(tmp_path.rglob("*.npz"))) == 3
    for (batch, found), expected, study in zip(items, labels.values(), volumes, strict=True):
        pixels = study["stack"].pixels
        centres = plain_models.stack_windows(pixels, 7)
        images = plain_models.images(family(), INPUTS["stack"], pixels, centres, "cpu")
        assert (batch.volume.numpy() == pixels).all() and (batch.images - images).abs().max() < 1e-5
        assert tuple(found.tolist()) == expected


def test_the_cache_is_used_but_never_for_other_settings_or_series(phantoms, tmp_path):
    root, cache = shutil.copytree(phantoms[0], tmp_path / "data"), tmp_path / "cache"
    first = StudyDataset(PLAN, "net", root, cache=cache).volume(0)
    shutil.rmtree(root / COMPETITION.train.images)
    again = StudyDataset(PLAN, "net", root, cache=cache).volume(0)
    assert (again.pixels == first.pixels).all() and again.present == first.present
    edited = small.plan(family(), inputs={"stack": changed(INPUTS["stack"], crop_mm=120)})
    with pytest.raises(RunError, match="no usable image"):
        StudyDataset(edited, "net", root, cache=cache).volume(0)
    table = root / COMPETITION.train.series
    table.write_text(table.read_text().replace("Sagittal", "Axial"))
    with pytest.raises(RunError, match="no usable image"):
        StudyDataset(PLAN, "net", root, cache=cache).volume(0)


def test_a_half_downloaded_study_leaves_the_cache_when_its_files_arrive(phantoms, tmp_path):
    root = shutil.copytree(phantoms[0], tmp_path / "data")
    for path in sorted(list_studies(root, COMPETITION, "train")[0].folder.rglob("*.dcm"))[::2]:
        path.unlink()
    dataset, whole = StudyDataset(PLAN, "net", root, cache=tmp_path / "cache"), phantoms[2][0]["stack"].pixels
    assert (dataset.volume(0).pixels != whole).any() and list(tmp_path.rglob("*.npz"))
    shutil.copytree(phantoms[0], root, dirs_exist_ok=True)
    assert (dataset.volume(0).pixels == whole).all()


def test_labels_are_read_as_a_spreadsheet_saves_them(tmp_path):
    header = ",".join((*FINDINGS[::-1], "Report", COMPETITION.columns.study)).upper()
    rows = [header, "1, 0.25" + "," * 11 + '"torn, maybe",a', "," * 13 + "unlabelled", ""]
    (tmp_path / "labels.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    [(uid, values)] = read_labels(tmp_path / "labels.csv", COMPETITION).items()
    assert uid == "a" and values[-2:] == (0.25, 1) and all(map(math.isnan, values[:-2]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER.rpartition(',')[0]}\na{',1' * 11}", f"missing column {FINDINGS[-1]}"),
        (f"{HEADER}\na,1{BLANKS}\na,0{BLANKS}", "row 3: duplicate .*a"),
        (f"{HEADER}\na,2{BLANKS}", "row 2: .*2.* a label is from 0 to 1"),
        (f"{HEADER}\na,torn{BLANKS}", "row 2: .*torn"),
        (f"{HEADER}\nstranger,1{BLANKS}", "study stranger is not in"),
        (f"{HEADER}\na,{BLANKS}", "no study has a label"),
    ],
    ids=range(6),
)
def test_a_bad_table_is_refused(text, cause, phantoms, tmp_path):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    with pytest.raises(RunError, match=cause):
        StudyDataset(PLAN, "net", phantoms[0], tmp_path / "labels.csv")


def test_pretrained_starts_from_timms_weights():
    published = safetensors.torch.load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    network = build_network(small.plan(family("resnet18.a1_in1k")), "net", pretrained=True)
    assert all(value.equal(published[key]) for key, value in network.backbone.state_dict().items())


def test_a_wrong_family_or_encoder_file_is_refused():
    with pytest.raises(RunError, match="no family 'nett', only net"):
        build_network(PLAN, "nett")
    with pytest.raises(RunError, match="declares no encoder_weights"):
        build_network(PLAN, "net", encoder_weights="frozen.pt")
    with pytest.raises(RunError, match=r"needs the path of frozen\.pt"):
        build_network(small.plan(family(encoder_weights=part("frozen.pt"))), "net")


def test_the_documented_loop_writes_checkpoints_that_load(tmp_path, monkeypatch):
    plan = kneec.load_spec(small.ROOT / "specs/small_demo.yaml").declared_plan()
    (tmp_path / "build/small-demo").mkdir(parents=True)
    (tmp_path / "build/small-demo/plan.json").write_text(plan.model_dump_json(), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    page = (small.ROOT / "docs/training.md").read_text(encoding="utf-8")
    loop, data = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(data, {})
    exec(loop, {})
    trained = changed(plan, families=tuple(each for each in plan.families if each.name == "demo_plain"))
    assert list(small.lane(trained, tmp_path / "weights").hashes) == ["demo_plain/0", "demo_plain/1"]
