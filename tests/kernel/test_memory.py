"""Memory does not grow with the number of studies."""

import shutil

from benchmarks.processes import peak_tree_bytes
from kneec.cost.reading import input_size
from tests.support.scenes import Scene, write_tables


def peak_with(zoo, plan, count):
    """Each study is a link to one of three."""
    shutil.rmtree(zoo.data)
    scenes = [Scene(zoo.data, f"study{index}", seed=index) for index in range(count)]
    for index, scene in enumerate(scenes):
        if index < 3:
            scene.add(count=4)
        else:
            model = scenes[index % 3]
            scene.rows = [row.replace(model.uid, scene.uid) for row in model.rows]
            (zoo.data / "test_series" / scene.uid).symlink_to(model.uid)
    write_tables(scenes)
    with zoo.started(plan, settings={"READ_AHEAD_BYTES": 2**24}) as run:
        peak = peak_tree_bytes(run.process)
    assert len(run.submission) == count
    return peak


def test_ten_times_the_studies_need_under_a_tenth_more(zoo):
    catalog = zoo.root / "catalog.yaml"
    catalog.write_text(catalog.read_text().replace("size: 56", "size: 272").replace("folds: 2", "folds: 1"))
    (zoo.root / "catalog.lock").unlink()
    plan = zoo.plan(windows={"window": 2})
    small, large = peak_with(zoo, plan, 132), peak_with(zoo, plan, 1322)
    print(f"peak: {small / 1e6:.0f} MB for 132 studies, {large / 1e6:.0f} MB for 1,322")
    assert (1322 - 132) * input_size(plan.groups[0]).max_bytes > small, (
        "keeping the volumes would have to double it"
    )
    assert large < 1.1 * small
