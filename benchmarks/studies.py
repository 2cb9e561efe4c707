"""Many test studies on little disk."""

from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms


def write_repeated_phantoms(root, competition, count, seed, distinct=20):
    """Past `distinct` full-size phantoms, each study is a link to one of them under a new id."""
    write_phantoms(root, competition, min(count, distinct), seed=seed)
    add_linked_copies(root, competition, count)


def add_linked_copies(root, competition, count):
    """Links to the test studies under new ids, until there are `count`."""
    originals = [study.uid for study in list_studies(root, competition, "test")]
    copies = {f"copy{index}": originals[index % len(originals)] for index in range(count - len(originals))}
    for uid, original in copies.items():
        (root / competition.test.images / uid).symlink_to(original)
    for name in (competition.test.studies, competition.test.series, competition.sample_submission):
        rows = (root / name).read_text().splitlines(keepends=True)
        rows += [
            row.replace(old, uid, 1) for uid, old in copies.items() for row in rows if row.startswith(old)
        ]
        (root / name).write_text("".join(rows))
