"""Many test studies on little disk."""

from kneec_runtime.local.phantom import write_phantoms


def write_repeated_phantoms(root, competition, count, seed, distinct=20):
    """Past `distinct` full-size phantoms, each study is a link to one of them under a new id."""
    originals = list(write_phantoms(root, competition, min(count, distinct), seed=seed))
    copies = {f"copy{index}": originals[index % distinct] for index in range(count - len(originals))}
    for uid, original in copies.items():
        (root / competition.test.images / uid).symlink_to(original)
    for name in (competition.test.studies, competition.test.series, competition.sample_submission):
        rows = (root / name).read_text().splitlines(keepends=True)
        rows += [
            row.replace(old, uid, 1) for uid, old in copies.items() for row in rows if row.startswith(old)
        ]
        (root / name).write_text("".join(rows))
