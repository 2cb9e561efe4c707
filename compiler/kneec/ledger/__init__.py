"""The ledger, which records each kernel that was pushed and how it scored."""

from kneec.ledger.entry import LedgerEntry, PushOutcome
from kneec.ledger.file import Ledger, read_ledger

__all__ = ["Ledger", "LedgerEntry", "PushOutcome", "read_ledger"]
