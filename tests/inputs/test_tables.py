import pickle
import subprocess
import sys

import pytest

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.tables import SeriesRow, list_studies
from tests.support.scenes import COMPETITION

SERIES = "StudyInstanceUID,SeriesInstanceUID,Fluid_Sensitive,Fat_Suppression,Anatomical_Plane\n"
TABLES = {
    "test": "StudyInstanceUID\n1.10\n1.1\n",
    "sample_submission": "StudyInstanceUID,ACL\n1.1,0.5\n1.10,0.5\n",
    "test_series": SERIES + "1.1,b,1,0,Sagittal\n1.1,a,,1,Axial\n",
    "train": 'StudyInstanceUID,Report,ACL\nz,"Two lines,\nand a ""quote""",1\ny,,\n',
    "train_series": SERIES,
}


def studies(root, split="test", **changes):
    for name, text in (TABLES | changes).items():
        if text is not None:
            (root / f"{name}.csv").write_bytes(text.encode())
    return list_studies(root, COMPETITION, split)


def test_the_samples_order_wins_and_series_keep_the_tables(tmp_path):
    first, second = pickle.loads(pickle.dumps(studies(tmp_path)))
    assert (first.uid, first.folder, second.uid, second.series) == (
        "1.1",
        tmp_path / "test_series/1.1",
        "1.10",
        (),
    )
    assert first.series == (SeriesRow("b", "sagittal", True, False), SeriesRow("a", "axial", None, True))


def test_training_reports_may_span_lines(tmp_path):
    assert [study.uid for study in studies(tmp_path, "train")] == ["z", "y"]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("StudyInstanceUID\nc\na\n", "cab"),
        ("StudyInstanceUID\nx\nb\ny\nb\n,\n", "bac"),
        ("StudyInstanceUID\n", "abc"),
        ("id\nc\n", "abc"),
        ("", "abc"),
        (None, "abc"),
    ],
)
def test_the_study_table_says_which_and_the_sample_gives_the_order_where_it_can(tmp_path, sample, expected):
    found = studies(
        tmp_path, test="StudyInstanceUID,x\na,1\n,1\nb\nnan,1\na,2\nc,1,1\n", sample_submission=sample
    )
    assert [study.uid for study in found] == list(expected)


@pytest.mark.parametrize(
    ("row", "is_counted"),
    [
        ("1.1,b,1,0,Sagittal", True),
        ("1.1,b,0,1,Axial", True),
        ("1.1,,1,1,Axial", True),
        ("1.1,NaN,1,1,Axial", True),
        ("1.1,../x,1,1,Axial", True),
        ("1.1", True),
        (",c,1,1,Axial", False),
        ("9.9,c,-1,maybe,Oblique,extra,cells", False),
        ("9.9", False),
        ("9.9,c,1,1,Ax\0ial", False),
        ('9.9,"c,1,1,Axial', False),
        ('9.9,"c,1,1,Axial\n9.9,"d,1,1,Axial', False),
        (SERIES.strip(), False),
    ],
)
def test_an_odd_series_row_changes_no_other(tmp_path, row, is_counted):
    first, second = studies(tmp_path, test_series=f"{SERIES}1.1,b,1,0,Sagittal\n{row}\n1.1,a,,1,Axial\n")
    assert first.series == studies(tmp_path)[0].series
    assert (first.has_odd_row, second.has_odd_row) == (is_counted, False)


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path):
    table = f'{SERIES}8,"x,1,1,Axial\n1.1,b,1,0,Sagittal\n1.1,a,,1,Axial\n9,"y,1,1,Axial\n'
    assert studies(tmp_path, test_series=table) == studies(tmp_path)


@pytest.mark.parametrize(
    ("cell", "flag", "is_odd"),
    [(cell, True, False) for cell in ("1.00", "1e0", "Yes", "T", '"1,0"')]
    + [(cell, False, False) for cell in ("-0.0", "no", "FALSE")]
    + [("N/A", None, False), *((cell, None, True) for cell in ("2", "-1", "0.5", "unknown", "inf"))],
)
def test_a_flag_that_is_neither_0_nor_1_is_blank(tmp_path, cell, flag, is_odd):
    study = studies(tmp_path, test_series=f"{SERIES}1.1,b,{cell},0,Axial\n")[0]
    assert (study.series[0].fluid, study.has_odd_row) == (flag, is_odd)


def test_a_study_whose_id_is_a_path_keeps_its_row_and_has_nothing_to_read(tmp_path):
    (study,) = studies(tmp_path, test="StudyInstanceUID\n../x\n", test_series=f"{SERIES}../x,a,1,1,Axial\n")
    assert (study.uid, study.series) == ("../x", ())


def test_tables_as_people_save_them(tmp_path):
    saved = "\ufeff" + (SERIES + "1.1, b ,1.0,0.0,SAGITTAL\n\n1.1,a,NaN,True, axial\n,,,,\n").replace(
        "\n", "\r\n"
    )
    assert studies(tmp_path, test_series=saved, test=",StudyInstanceUID\n0,1.10\n1,1.1") == studies(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": None}, "cannot read .*test.csv"),
        ({"test": ""}, "test.csv: missing column StudyInstanceUID"),
        ({"test": "StudyInstanceUID\n"}, "test.csv lists no study"),
        (
            {"test_series": SERIES.replace("Fluid", "Liquid")},
            "test_series.csv: missing column Fluid_Sensitive",
        ),
    ],
)
def test_a_table_that_is_useless_as_a_whole_is_refused(tmp_path, changes, message):
    with pytest.raises(RunError, match=message):
        studies(tmp_path, **changes)


@pytest.mark.parametrize(("module", "heavy"), [("tables", "cv2 pydicom"), ("reader", "torch SimpleITK")])
def test_imports_stay_light(module, heavy):
    code = (
        f"import sys, kneec_runtime.inputs.{module}; print(sorted(set({heavy.split()}) & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
