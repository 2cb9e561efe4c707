from pydantic._internal import _typing_extra

from kneec_runtime.plan import Frozen


def test_first_use_leaves_the_callers_frame_alone(monkeypatch):
    """Copying the locals of a comprehension crashes Python 3.13.0, and Kaggle's image has 3.13."""

    class Point(Frozen):
        x: int

    monkeypatch.delattr(_typing_extra, "parent_frame_namespace")
    assert [Point(x=x).x for x in (1, 2)] == [1, 2]
