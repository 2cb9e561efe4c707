from kneec_runtime.engine.journal import Journal
from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.plan.receipt import MemberRecord, Receipt

DONE = StudyOutcome("a", probabilities={"m/0": [0.25]}, windows={"m/0": 3})


def journal(folder, plan="p", weights="w", data="data"):
    members = [MemberRecord(name="m/0", hashes={"m.pt": weights})]
    receipt = Receipt(
        name="n", plan=plan, task="oof", trial=False, synthetic=False, stand_ins=[], members=members
    )
    return Journal(folder / "journal", receipt, folder / data)


def begun(folder, *outcomes):
    first = journal(folder)
    assert list(first.resume()) == []
    for outcome in outcomes:
        first.add(outcome)


def test_a_line_cut_short_and_a_damaged_study_are_redone(tmp_path):
    begun(tmp_path, DONE, StudyOutcome("b", degraded="lost"), StudyOutcome("c"))
    path = tmp_path / "journal"
    path.write_bytes(path.read_bytes()[:-9])
    second = journal(tmp_path)
    assert list(second.resume()) == [DONE]
    second.add(StudyOutcome("c"))
    assert list(journal(tmp_path).resume()) == [DONE, StudyOutcome("c")]


def test_another_plan_other_weights_or_other_data_start_afresh(tmp_path):
    for change in ("plan", "weights", "data"):
        begun(tmp_path, DONE)
        assert list(journal(tmp_path, **{change: "other"}).resume()) == []
