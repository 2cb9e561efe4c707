from tests.kaggle.project import SPEC, editing_receipt


def test_status_says_what_slowed_a_run(server, kneec):
    assert "slowed" not in kneec(f"push {SPEC} --wait").stdout
    server.kernels.edit = editing_receipt(lambda receipt: receipt["lanes"][0].update(fp32_batches=40))
    assert "slowed by    batches redone in fp32: 40\n" in kneec(f"push {SPEC} --wait --again").stdout
