"""The ledger's file, which only grows: a change is one more line."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from kneec.base.errors import InputError
from kneec.base.files import DISK, read_limited
from kneec.ledger.entry import Entry, now
from kneec.ledger.lines import EXAMPLE, FORMAT, LedgerLine, group_lines, join_lines, parse_lines

_HEADER = f"# kneec's ledger; commit it. Add an earlier result as a line like {EXAMPLE}\n"


class Ledger:
    """`ledger.jsonl`, beside the catalog. Every call reads it anew, as other commands may be adding to it."""

    def __init__(self, catalog: Path | str) -> None:
        self.catalog = Path(catalog)
        self.path = Path(os.path.normpath(Path(catalog).with_name("ledger.jsonl")))

    def entries(self) -> list[Entry]:
        return [join_lines(lines) for lines in self._groups()]

    def pushes(self) -> list[Entry]:
        """The entries that kneec pushed, with the one that was most recently asked for at the end."""
        pushed = [entry for entry in self.entries() if entry.id and entry.kernel and entry.pushed]
        return sorted(pushed, key=lambda entry: (entry.repeated or entry.pushed,))

    def latest(self, entry: Entry) -> Entry:
        return join_lines(self._lines_of(entry))

    def spec_of(self, entry: Entry) -> Path | None:
        return Path(os.path.normpath(self.path.parent / entry.spec)) if entry.spec else None

    def spec_key(self, spec: Path) -> str:
        return Path(os.path.relpath(spec.resolve(), self.path.parent.resolve())).as_posix()

    def add(self, entry: Entry) -> Entry:
        entry = entry.model_copy(update={"id": secrets.token_hex(6)})
        self._append(now().isoformat(), entry, entry.model_dump(mode="json", exclude_defaults=True))
        return entry

    def update(self, entry: Entry, **changes: Any) -> Entry:
        lines = self._lines_of(entry)
        before = join_lines(lines)
        after = Entry.model_validate({**dict(before), **changes})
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

    def _lines_of(self, entry: Entry) -> list[LedgerLine]:
        for lines in self._groups():
            if lines[0].fields.get("id") == entry.id:
                return lines
        help = "restore it from git, or push again: kneec finds an unchanged build on Kaggle"
        raise InputError(f"{entry.label} is no longer in {self.path}", help=help)

    def _append(self, at: str, entry: Entry, fields: dict[str, Any]) -> None:
        """One write, which neither Ctrl-C nor another writer can split, and on the disk before it returns."""
        line = json.dumps({"format": FORMAT, "at": at, "id": entry.id, **fields}) + "\n"
        with self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            data = ({b"": _HEADER, b"\n": ""}.get(file.read(1), "\n") + line).encode()
            if file.write(data) < len(data):
                file.truncate(size)
                raise InputError(f"cannot add to {self.path}: the disk is full")
            os.fsync(file.fileno())


def read_ledger(catalog: Path | str) -> list[Entry]:
    """One entry for each push and each result added by hand, oldest first. Empty if there is no ledger."""
    return Ledger(catalog).entries()
