"""Results go to standard output, and everything else to standard error. Text is never read as markup."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from edge_tuner.schema.child_messages import Progress
from edge_tuner.storage.files.document import to_json

_REPORT_EVERY_S = 3


def printable(text: str) -> str:
    """Keeps terminal codes in a file or an engine's reply from reaching the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def say(text: str = "") -> None:
    """Prints a result on standard output."""
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """Prints progress, a note or a warning on standard error, where it cannot spoil a command's JSON.

    A closed terminal or a full disk costs the messages, and not the work that they tell of.
    """
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        # What is left in its buffer would fail again at the exit, and change the exit status.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def once_a_second() -> Callable[[str], None]:
    """Returns a `tell` for progress, which passes over what comes within a second of the last line."""
    printed_at = time.monotonic()

    def tell_if_due(text: str) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= 1:
            printed_at = time.monotonic()
            tell(text)

    return tell_if_due


class ProgressPrinter:
    """Prints each new step at once, and the progress within a step every few seconds."""

    def __init__(self) -> None:
        self._step = ""
        self._printed_at = 0.0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.step != self._step or now - self._printed_at > _REPORT_EVERY_S:
            self._step = progress.step
            self._printed_at = now
            tell(str(progress))


def reading_progress() -> Callable[[float], None]:
    """Returns a function that takes the share of a file that has been read, and prints it once a second."""
    tell_seldom = once_a_second()
    return lambda share: tell_seldom(f"Reading the workload: {share:.0%}")


def print_json(content: object) -> None:
    sys.stdout.buffer.write(to_json(content))
    sys.stdout.buffer.flush()


def print_table(
    rows: Iterable[Sequence[str]], header: Sequence[str] = (), *, whole_first_column: bool = False
) -> None:
    """A word that is too long for its column goes on in the next line, since its end may be what matters."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    if whole_first_column:
        table.columns[0].no_wrap = True
    console = Console(width=None if sys.stdout.isatty() else 120)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
