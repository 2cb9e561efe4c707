"""A family's OOF tables are saved only if none of them would be empty."""

from kneec.spec.spec import load_spec
from kneec.workflows.run.oof import save_oof


def test_a_rehearsal_that_missed_a_fold_leaves_the_family_out_and_names_it(zoo, capsys):
    catalog = zoo.root / "catalog.yaml"
    catalog.write_text(catalog.read_text().replace("oof/window.csv", "oof/window{fold}.csv"))
    spec, table = load_spec(zoo.spec()), zoo.root / "oof_window.csv"

    table.write_text("id,ACL,fold\na,0.5,0\n")
    assert save_oof(spec, zoo.root, force=False) == {}
    assert not (zoo.root / "oof").exists()
    assert "Skipped family window: the run predicted no study of fold 1" in capsys.readouterr().err

    table.write_text("id,ACL,fold\na,0.5,0\nb,0.25,1\n")
    assert len(save_oof(spec, zoo.root, force=False)["window"]) == 2
    assert (zoo.root / "oof/window1.csv").read_text() == "id,ACL,fold\nb,0.25,1\n"
