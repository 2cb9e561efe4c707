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


def test_a_study_that_only_the_sample_lists_is_kept(tmp_path):
    assert len(studies(tmp_path, test="StudyInstanceUID\n1.1\n")) == 2


def test_tables_as_people_save_them(tmp_path):
    saved = "\ufeff" + (SERIES + "1.1, b ,1.0,0.0,SAGITTAL\n\n1.1,a,NaN,True, axial\n,,,,\n").replace(
        "\n", "\r\n"
    )
    assert studies(tmp_path, test_series=saved, test=",StudyInstanceUID\n0,1.10\n1,1.1") == studies(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": None}, "cannot read .*test.csv"),
        ({"test": ""}, "test.csv, row 1: missing column StudyInstanceUID"),
        ({"test": "StudyInstanceUID\n"}, "test.csv lists no study"),
        ({"test": "StudyInstanceUID\n1.1\n1.1\n"}, "test.csv, row 3: duplicate study 1.1"),
        ({"test": "StudyInstanceUID\n1.1\n7\n"}, "sample_submission.csv lacks 1 .* such as 7"),
        ({"test": 'StudyInstanceUID\n"1.1\n1.10\n'}, "cannot read .*test.csv"),
        ({"test": "StudyInstanceUID\n../train_series\n"}, "test.csv, row 2: .* is not an id"),
        ({"test_series": SERIES + "1.1,..,1,1,Axial\n"}, "test_series.csv, row 2: '..' is not an id"),
        ({"test_series": SERIES + "1.1,a,1,1,Axial\n" * 2}, "row 3: duplicate series a"),
        ({"test_series": SERIES + "1.1,a,2,1,Axial\n"}, "row 2: Fluid_Sensitive is '2'"),
        ({"test_series": SERIES + "1.1,a,1\n"}, "row 2: 3 cells under 5 columns"),
    ],
)
def test_a_bad_table_is_named_with_row_and_cause(tmp_path, changes, message):
    with pytest.raises(RunError, match=message):
        studies(tmp_path, **changes)


@pytest.mark.parametrize(
    ("module", "heavy"), [("tables", "numpy cv2 pydicom"), ("reader", "torch SimpleITK")]
)
def test_imports_stay_light(module, heavy):
    code = (
        f"import sys, kneec_runtime.inputs.{module}; print(sorted(set({heavy.split()}) & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
