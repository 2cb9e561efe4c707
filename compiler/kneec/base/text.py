"""Text formatting that the messages of several commands share."""

from collections.abc import Sequence


def counted(count: int, one: str, many: str | None = None) -> str:
    """Returns a count with its noun, such as "1 family" or "1,200 studies"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Pads the cells into columns. `sides` has `<` for each column of text and `>` for each of numbers.

    Use it for plain text that may be embedded, as in Markdown. Terminal-only tables use rich.
    """
    columns = zip(sides, zip(*rows, strict=True), strict=False)
    formats = [f"{side}{max(map(len, cells))}" for side, cells in columns]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]
