"""Plain text that is safe for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from berth_scheduler.text import counted, printable

MOST_ROWS = 40


def table(rows: Sequence[Sequence[str]], indent: str = "") -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "  ".join(map(str.ljust, row, widths)).rstrip()


def joined(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def rest(total: int, noun: str) -> Iterator[str]:
    """Ends a list of which at most `MOST_ROWS` entries were shown."""
    if total > MOST_ROWS:
        yield f"... and {counted(total - MOST_ROWS, 'more ' + noun)}; -o json lists them all"
    yield ""
