"""What several commands print beside their result."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from berth_scheduler.text import printable


def note(text: str) -> None:
    print(f"berth: note: {printable(text)}", file=sys.stderr)


def print_json(result: object) -> None:
    import msgspec

    print(msgspec.json.encode(result).decode())


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], object]]:
    """Gives a function of the work done and the total. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
