"""Tables that hold more than the predictions, or hold them under other names."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import logit

from kneec.base.errors import InputError
from kneec_runtime.plan import listed_findings
from kneec_runtime.tables.files import read_labels
from tests.bank.test_tables import COMPETITION, IDS, VALUES, npz, predictions, reference, text

FINDINGS = list(COMPETITION.findings)
OTHER = np.random.default_rng(1).random((30, 12)).round(4)
HARD, SOFT = OTHER.round(), OTHER.round(1)


def saved(form, sets):
    """A file with a set of columns for each pattern, in which `{}` stands for the finding."""
    columns = {"StudyInstanceUID": IDS}
    for pattern, values in sets.items():
        columns |= {
            pattern.format(name): cells.tolist() for name, cells in zip(FINDINGS, values.T, strict=True)
        }
    if form == "npz":
        return npz(**columns)
    if form == "parquet":
        pq.write_table(pa.table(columns), buffer := io.BytesIO())
        return buffer.getvalue()
    rows = [list(columns), *(list(map(str, row)) for row in zip(*columns.values(), strict=True))]
    return text(rows, ";" if form == "txt" else ",")


@pytest.mark.parametrize("form", ["csv", "txt", "parquet", "npz"])
@pytest.mark.parametrize(
    ("label", "prediction"),
    [
        ("{}", "pred_{}"),
        ("{}", "{} (probability)"),
        ("{}", "OOF.{}"),
        ("{}", "p_{}"),
        ("{}_target", "{}_pred"),
        ("y_true_{}", "y_pred_{}"),
        ("y_{}", "y_hat_{}"),
        ("oof_true_{}", "oof_{}"),
        ("label_{}", "{}"),
        ("{}_gt", "effnet_{}"),
    ],
)
def test_predictions_and_labels_are_told_apart_by_their_names(form, label, prediction):
    for labels in (HARD, SOFT):
        data = saved(form, {label: labels, prediction: VALUES, "{}__conf": OTHER})
        assert np.array_equal(predictions(data, f"a.{form}").values, VALUES)
        assert np.array_equal(reference(data, f"a.{form}").values, labels)


def test_unnamed_sets_are_told_apart_where_one_holds_hard_labels():
    data = saved("csv", {"{}_x": HARD, "{}_y": VALUES})
    assert np.array_equal(predictions(data, "a.csv").values, VALUES)
    assert np.array_equal(reference(data, "a.csv").values, HARD)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}", "{}_ema"),
        ("pred_{}", "pred_tta_{}"),
        ("a_{}", "b_{}"),
        ("{}", "teacher_prob_{}"),
        ("{}", "llm_score_{}"),
    ],
)
def test_unclear_sets_are_listed_with_the_line_that_settles_it(first, second):
    data = saved("csv", {first: OTHER, second: VALUES})
    first, second = (pattern.format("{finding}") for pattern in (first, second))
    with pytest.raises(InputError) as raised:
        predictions(data, "a.csv")
    assert f"it has '{first}', '{second}'" in str(raised.value)
    assert f'`oof: {{file: "a.csv", columns: "{first}"}}`' in str(raised.value)
    assert np.array_equal(predictions(data, "a.csv", columns=second).values, VALUES)


def test_two_sets_of_labels_need_columns_too():
    data = saved("csv", {"{}": SOFT, "gold_{}": HARD})
    with pytest.raises(InputError, match=r'`gpt: \{file: "a\.csv", columns: "\{finding}"}`'):
        reference(data, "a.csv")
    assert np.array_equal(reference(data, "a.csv", columns="gold_{finding}").values, HARD)


@pytest.mark.parametrize("sets", [{"{}": HARD}, {"{}_true": SOFT}, {"{}": HARD, "pred_{}": 1 - HARD}])
def test_a_table_of_labels_alone_is_refused(sets):
    with pytest.raises(InputError, match="holds only labels"):
        predictions(saved("csv", sets), "a.csv")


def test_labels_do_not_stand_in_for_predictions_that_lack_a_column():
    data = saved("csv", {"{}": SOFT, "pred_{}": VALUES}).replace(b"pred_MCL", b"pred_MLC")
    with pytest.raises(InputError, match="missing column pred_MCL"):
        predictions(data, "a.csv")


def with_columns(data, columns):
    cells = [list(columns), *zip(*columns.values(), strict=True)]
    rows = zip(data.decode().splitlines(), cells, strict=True)
    return "\n".join(",".join([line, *map(str, more)]) for line, more in rows).encode()


def test_a_lone_column_with_a_telling_name_is_a_note_unless_the_rest_may_be_labels():
    note = {"Fracture_score": OTHER[:, 0]}
    assert np.array_equal(
        predictions(with_columns(saved("csv", {"{}": VALUES}), note), "a.csv").values, VALUES
    )
    with pytest.raises(InputError, match="missing column ACL_score"):
        predictions(with_columns(saved("csv", {"{}": SOFT}), note), "a.csv")


@pytest.mark.parametrize("labels", [HARD, SOFT, OTHER])
def test_labels_do_not_stand_in_for_numbered_predictions(labels):
    numbered = {f"pred_{index}": cells for index, cells in enumerate(VALUES.T)}
    data = with_columns(saved("csv", {"{}": labels}), numbered)
    with pytest.raises(InputError, match=r"columns: \[pred_0, "):
        predictions(data, "a.csv")
    assert np.array_equal(predictions(data, "a.csv", columns=list(numbered)).values, VALUES)


def test_logits_get_their_sigmoid_once():
    logits = logit(VALUES.clip(1e-9))
    for sets, options in [
        ({"{}": logits}, {"logits": True}),
        ({"logit_{}": logits}, {}),
        ({"logit_{}": logits, "prob_{}": VALUES}, {}),
        ({"logit_{}": logits, "prob_{}": VALUES}, {"logits": True}),
    ]:
        assert predictions(saved("csv", sets), "a.csv", **options).values == pytest.approx(VALUES, abs=1e-8)
    with pytest.raises(InputError, match="declared to hold logits"):
        predictions(saved("csv", {"{}": VALUES}), "a.csv", logits=True)


def test_columns_that_name_no_finding_are_listed_in_the_competitions_order():
    names = [f"c{index}" for index in range(12)]
    data = text([["id", *names[::-1]], *([i, *map(str, v[::-1])] for i, v in zip(IDS, VALUES, strict=True))])
    assert np.array_equal(predictions(data, "a.csv", columns=names).values, VALUES)
    named = saved("csv", {"{}": VALUES})
    assert np.array_equal(predictions(named, "a.csv", columns=FINDINGS[::-1]).values, VALUES)


BACKWARDS = {"ids": IDS, "pred": VALUES[:, ::-1]}


@pytest.mark.parametrize(
    ("arrays", "columns"),
    [
        (BACKWARDS | {"label_names": FINDINGS[::-1]}, None),
        (BACKWARDS | {"x": np.array([f"pred_{name.lower()}" for name in FINDINGS[::-1]], "S")}, None),
        (BACKWARDS | {"header": ["StudyInstanceUID", *FINDINGS[::-1], "fold"]}, None),
        (BACKWARDS | {"classes": ",".join(FINDINGS[::-1])}, None),
        (BACKWARDS, FINDINGS[::-1]),
        (BACKWARDS | {"classes": np.array(FINDINGS[::-1], object)}, FINDINGS[::-1]),
        ({"val_ids": IDS, "val": VALUES}, None),
        ({"val_ids": IDS, "val": VALUES, "val_y": SOFT, "val_idx": range(30), "train_ids": IDS[:7]}, None),
        ({"arr_0": IDS, "arr_1": HARD, "arr_2": VALUES, "aucs": VALUES[0]}, None),
        ({"ids": IDS, "pred": VALUES, "config": np.array({"lr": 1}, object), "history": OTHER[:5]}, None),
        ({"ids": IDS, "raw": OTHER, "ema": VALUES}, "ema"),
        ({"val_ids": IDS, "val": VALUES, "test_ids": IDS[:3], "test": OTHER[:3]}, "val"),
    ],
)
def test_the_arrays_of_an_archive_are_known_by_their_contents(arrays, columns):
    table = predictions(npz(**arrays), "a.npz", columns=columns)
    assert table.studies == IDS
    assert np.array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (BACKWARDS | {"classes": np.array(FINDINGS[::-1], object)}, "classes is an object array"),
        (BACKWARDS | {"cfg": {"targets": list(np.array(FINDINGS[::-1]))}}, "cfg is an object array"),
        (
            BACKWARDS | {"y": np.array([f.replace(" ", "_") for f in FINDINGS[::-1]], object)},
            "y is an object",
        ),
        (BACKWARDS | {"names": [f"c{index}" for index in range(12)]}, "names its columns under names"),
        (BACKWARDS | {"names": [*FINDINGS[:0:-1], "cruciate"]}, "missing column pred[ACL]"),
        (BACKWARDS | {"a": FINDINGS, "b": FINDINGS[::-1]}, "in different ways under a and b"),
        ({"ids": IDS, "raw": OTHER, "ema": VALUES}, '`oof: {file: "a.npz", columns: "raw"}`'),
        ({"ids": IDS, "truth": HARD}, "holds only labels"),
        ({"val_idx": range(30), "val": VALUES}, "never by row"),
    ],
)
def test_an_unclear_archive_is_refused(arrays, cause):
    with pytest.raises(InputError) as raised:
        predictions(npz(**arrays), "a.npz")
    assert cause in str(raised.value)


def test_a_list_of_findings_is_recognised_in_any_shape():
    backwards = FINDINGS[::-1]
    shapes = [tuple(backwards), np.array([backwards]), str(backwards), dict(enumerate(backwards))]
    for value in [*shapes, {name: backwards.index(name) for name in FINDINGS}]:
        assert listed_findings(value, FINDINGS) == backwards
    assert listed_findings(["id", "mcl", "ACL"], FINDINGS) == [None, "MCL", "ACL"]
    for value in (IDS, ["oracle"], "ACL", 12, None, VALUES, dict.fromkeys(FINDINGS, 0.9)):
        assert listed_findings(value, FINDINGS) is None


def test_training_reads_the_labels_that_scoring_reads(tmp_path):
    data = saved("txt", {"label_{}": SOFT, "pred_{}": VALUES}).replace(b";0.", b";0,")
    (tmp_path / "labels.csv").write_bytes(b"Labels, second pass\n" + data)
    assert read_labels(tmp_path / "labels.csv", COMPETITION) == dict(zip(IDS, map(tuple, SOFT), strict=True))


def test_training_takes_the_cells_that_a_short_row_lacks_as_blank(tmp_path):
    (path := tmp_path / "labels.csv").write_text(",".join(["StudyInstanceUID", *FINDINGS]) + "\na,1,0\nb\n")
    np.testing.assert_equal(read_labels(path, COMPETITION), {"a": (1, 0, *[np.nan] * 10)})
