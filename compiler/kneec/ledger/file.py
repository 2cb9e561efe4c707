"""Reads and writes the ledger file. Lines are only appended, so a change to an entry is one more line."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from kneec.base.errors import InputError
from kneec.base.files import DISK, read_limited
from kneec.base.portable import relative_path
from kneec.ledger.entry import LedgerEntry, now
from kneec.ledger.lines import EXAMPLE, FORMAT, LedgerLine, group_lines, join_lines, parse_lines

_HEADER = f"# kneec's ledger; commit it. Add an earlier result as a line like {EXAMPLE}\n"


class Ledger:
    """The `ledger.jsonl` beside a catalog.

    Every call reads the file again, as other commands may add to it.
    """

    def __init__(self, catalog: Path | str) -> None:
        self.catalog = Path(catalog)
        self.path = Path(os.path.normpath(Path(catalog).with_name("ledger.jsonl")))

    def entries(self) -> list[LedgerEntry]:
        """Returns every entry, oldest first."""
        return [join_lines(lines) for lines in self._groups()]

    def pushes(self) -> list[LedgerEntry]:
        """Returns the entries that kneec pushed, with the most recently pushed or repeated one last."""
        pushed = [entry for entry in self.entries() if entry.id and entry.kernel and entry.pushed]
        return sorted(pushed, key=lambda entry: (entry.repeated or entry.pushed,))

    def latest(self, entry: LedgerEntry) -> LedgerEntry:
        """Returns the entry as the file has it now."""
        return join_lines(self._lines_of(entry))

    def spec_of(self, entry: LedgerEntry) -> Path | None:
        """Returns the path of the entry's spec, or None if the entry names no spec."""
        return Path(os.path.normpath(self.path.parent / entry.spec)) if entry.spec else None

    def spec_key(self, spec: Path) -> str:
        """Returns a spec's path as entries store it: relative to the ledger, with forward slashes."""
        return relative_path(spec.resolve(), self.path.parent.resolve())

    def add(self, entry: LedgerEntry) -> LedgerEntry:
        """Appends a new entry, and returns it with its new id."""
        entry = entry.model_copy(update={"id": secrets.token_hex(6)})
        self._append(now().isoformat(), entry, entry.model_dump(mode="json", exclude_defaults=True))
        return entry

    def update(self, entry: LedgerEntry, **changes: Any) -> LedgerEntry:
        """Appends a line with the fields that changed, and returns the updated entry."""
        lines = self._lines_of(entry)
        before = join_lines(lines)
        after = LedgerEntry.model_validate({**dict(before), **changes})
        if changed := {key for key in changes if getattr(before, key) != getattr(after, key)}:
            # The earlier lines may come from a machine whose clock is ahead.
            at = max(now(), lines[-1].at)
            self._append(at.isoformat(), after, after.model_dump(mode="json", include=changed))
        return after

    def _groups(self) -> list[list[LedgerLine]]:
        try:
            text = read_limited(DISK, self.path).decode("utf-8-sig")
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text", help="save the file as UTF-8") from None
        return group_lines(parse_lines(text, str(self.path)))

    def _lines_of(self, entry: LedgerEntry) -> list[LedgerLine]:
        for lines in self._groups():
            if lines[0].fields.get("id") == entry.id:
                return lines
        help = "restore the ledger from git, or push again; kneec will recognise an unchanged build on Kaggle"
        raise InputError(f"{entry.label} is no longer in {self.path}", help=help)

    def _append(self, at: str, entry: LedgerEntry, fields: dict[str, Any]) -> None:
        """Appends one line in a single write, so that neither Ctrl-C nor another process can split it."""
        line = json.dumps({"format": FORMAT, "at": at, "id": entry.id, **fields}) + "\n"
        with self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            data = ({b"": _HEADER, b"\n": ""}.get(file.read(1), "\n") + line).encode()
            if file.write(data) < len(data):
                file.truncate(size)
                raise InputError(f"cannot add to {self.path}: the disk is full")
            os.fsync(file.fileno())


def read_ledger(catalog: Path | str) -> list[LedgerEntry]:
    """Returns the entries of a catalog's ledger, oldest first. The list is empty if there is no ledger."""
    return Ledger(catalog).entries()
