"""Turns what a user names (a spec, a family or a file of predictions) into an ensemble."""

from collections.abc import Sequence
from pathlib import Path

from kneec.base.errors import InputError, suggest
from kneec.base.files import DISK
from kneec.oof.bank.store import TableStore
from kneec.oof.scoring.ensembles import Ensemble
from kneec.spec.catalog import Catalog
from kneec.spec.members import FOLD
from kneec.spec.spec import Spec, load_spec
from kneec.spec.spec_files import SPEC_SUFFIXES, has_spec_suffix, specs_in
from kneec_runtime.tables.cells import MAX_FOLDS


def is_spec_file(typed: str) -> bool:
    return has_spec_suffix(Path(typed)) and _is_file(Path(typed))


def first_spec(targets: Sequence[str], against: object, contrasts: Sequence[str]) -> str | None:
    """Returns the first spec file among the arguments.

    Its catalog gives the labels unless another is named.
    """
    return next(filter(is_spec_file, [*targets, str(against), *" ".join(contrasts).split()]), None)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A long sum is too long for a file name.
        return False


class EnsembleResolver:
    """Resolves the names that a user types into ensembles.

    Labels and folds always come from one catalog, while a spec's OOF tables come from the spec's own catalog.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.store = TableStore(catalog)
        self._stores = {(catalog.path.resolve(), catalog.document.files): self.store}
        self._catalogs = {catalog.path: catalog}
        self._resolved: dict[str | Path, Ensemble] = {}
        self._notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        return list(
            dict.fromkeys([*self._notes, *(n for store in self._stores.values() for n in store.notes)])
        )

    def knows(self, typed: str) -> bool:
        """Whether the text names a family, a spec or a file."""
        return typed in self.store.catalog.declared or bool(self._files(typed))

    def resolve(self, typed: str) -> Ensemble:
        """Returns the ensemble for a family, a spec or a file. Naming it again returns the same object."""
        catalog = self.store.catalog
        if typed in catalog.declared:
            if typed not in self._resolved:
                self._resolved[typed] = self._noted(Ensemble.of_table(self.store.predictions(typed)))
            return self._resolved[typed]
        if not (files := self._files(typed)):
            specs = (path.stem for path in specs_in(catalog.path.parent))
            help = suggest(Path(typed).stem, [*catalog.declared, *specs])
            raise InputError(f"{typed!r} is not a spec, a family or a file of predictions", help=help)
        first = next(iter(files))
        if (key := typed if FOLD in typed else first.resolve()) not in self._resolved:
            self._resolved[key] = (
                self.of_spec(self.load(first))
                if is_spec_file(str(first))
                else Ensemble.of_table(self.store.predictions_in(typed, files))
            )
        return self._resolved[key]

    def spec_file(self, name: str) -> Path | None:
        """Returns the path of the spec with this name in the catalog's folder, or None."""
        folder, stems = self.store.catalog.path.parent, (name, name.replace("-", "_"))
        return next(
            filter(_is_file, (folder / f"{stem}{end}" for stem in stems for end in SPEC_SUFFIXES)), None
        )

    def load(self, path: Path) -> Spec:
        return load_spec(path, catalogs=self._catalogs)

    def of_spec(self, spec: Spec) -> Ensemble:
        if spec.catalog.competition.findings != self.store.catalog.competition.findings:
            raise InputError(
                f"{spec.document.label} has other findings than {self.store.catalog.document.label}"
            )
        return self._noted(Ensemble.of_spec(spec, self._store_of(spec.catalog)))

    def _noted(self, ensemble: Ensemble) -> Ensemble:
        """Notes what the ensemble's score leaves out."""
        if own := ensemble.own_findings(self.store.catalog.competition.findings):
            self._notes.append(
                f"{ensemble.name} predicts only {', '.join(own)}, so it is scored and compared on those alone"
            )
        if ensemble.unmeasured:
            settings = " and ".join(ensemble.unmeasured)
            self._notes.append(
                f"{ensemble.name} is scored without {settings}, which its OOF tables cannot show"
            )
        return ensemble

    def _store_of(self, catalog: Catalog) -> TableStore:
        """Returns the catalog's store. A catalog from git uses the tables that its lock recorded."""
        files = catalog.document.files
        return self._stores.setdefault(
            (catalog.path.resolve(), files), TableStore(catalog, as_locked=files is not DISK)
        )

    def _files(self, typed: str) -> dict[Path, int | None]:
        """Returns the file that the text names.

        For a pattern with {fold}, it returns each existing file with its fold.
        """
        if FOLD in typed:
            paths = {Path(typed.replace(FOLD, str(fold))): fold for fold in range(MAX_FOLDS)}
            return {path: fold for path, fold in paths.items() if _is_file(path)}
        path = Path(typed) if _is_file(Path(typed)) else self.spec_file(typed)
        return {path: None} if path else {}
