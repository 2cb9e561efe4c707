"""The competition's studies as a kernel sees them, and the labels that it does not."""

import csv
import io

import numpy as np

from kneec_runtime.local.phantom import write_phantoms

VISIBLE_STUDIES = 3
LABELS = "labels.csv"


def write_phantom_data(folder, competition, *, hidden=24, train=12, scale=0.25):
    """Test and training phantoms whose findings show in the images, and the test set's `labels.csv`."""
    labels = write_phantoms(folder, competition, hidden, scale=scale, plant=True)
    write_phantoms(folder, competition, train, split="train", scale=scale, plant=True)
    header = [competition.columns.study, *competition.findings]
    with (folder / LABELS).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([study, *row] for study, row in labels.items())])


class CompetitionData:
    """`folder` has the competition's layout. Its test split is the hidden set, of which a push sees three."""

    def __init__(self, competition, folder, labels, scratch):
        self.competition = competition
        self.labels = self._table(labels.read_bytes())
        studies = [
            row[competition.columns.study] for row in _rows((folder / competition.test.studies).read_bytes())
        ]
        if set(studies) != self.labels.keys():
            raise ValueError(f"{labels} does not label the studies of {competition.test.studies}")
        self.hidden = self._view(folder, scratch / "hidden", studies)
        self.visible = self._view(folder, scratch / "visible", studies[:VISIBLE_STUDIES])

    def score(self, submission):
        """The mean AUC of the findings that have both classes, by counting pairs."""
        table = self._table(submission)
        if table.keys() != self.labels.keys():
            raise ValueError("not one row for each study")
        scores, truth = (np.array([rows[study] for study in self.labels]).T for rows in (table, self.labels))
        gaps = [np.subtract.outer(s[t == 1], s[t == 0]) for s, t in zip(scores, truth, strict=True)]
        return float(np.mean([(np.sign(gap).mean() + 1) / 2 for gap in gaps if gap.size]))

    def _table(self, content):
        study, findings = self.competition.columns.study, self.competition.findings
        return {row[study]: [float(row[finding]) for finding in findings] for row in _rows(content)}

    def _view(self, folder, parent, studies):
        competition, view = self.competition, parent.resolve() / self.competition.slug
        test, train = competition.test, competition.train
        (view / test.images).mkdir(parents=True)
        for name in (train.studies, train.series, train.images, *(f"{test.images}/{s}" for s in studies)):
            if (folder / name).exists():
                (view / name).symlink_to((folder / name).resolve())
        for name in (test.studies, test.series, competition.sample_submission):
            rows = _rows((folder / name).read_bytes())
            with (view / name).open("w", encoding="utf-8", newline="") as file:
                table = csv.DictWriter(file, list(rows[0]))
                table.writeheader()
                table.writerows(row for row in rows if row[competition.columns.study] in studies)
        return view


def _rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
