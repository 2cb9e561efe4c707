from kneec.cli.views.status import print_entry
from kneec.ledger import Entry
from kneec_runtime.plan.receipt import LaneRecord, Receipt


def test_status_says_what_slowed_a_run(capsys):
    lane = LaneRecord(device="cuda:0", name="Tesla T4", precision="fp16", threads=1)
    marks = {"trial": False, "synthetic": False, "stand_ins": []}
    receipt = Receipt(name="pair-prob", plan="0" * 64, task="submit", lanes=[lane], **marks)
    entry = Entry(name="pair-prob", outcome="passed")
    print_entry(entry, None, None, receipt)
    assert "slowed" not in capsys.readouterr().out
    lane.fp32_batches = 40
    print_entry(entry, None, None, receipt)
    assert "slowed   batches redone in fp32: 40\n" in capsys.readouterr().out
