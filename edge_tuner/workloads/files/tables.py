"""The rows of a table: CSV, with any delimiter, under a header."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from edge_tuner.schema.spelling import plain_name
from edge_tuner.storage.text import MAX_LINE_CHARS, TextFile
from edge_tuner.workloads.files.layouts import PROMPTS, Columns, Layout
from edge_tuner.workloads.files.recognition import (
    MOST_TITLE_LINES,
    Rows,
    is_named_as_data,
    recognise,
    remarks_on,
)

DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")


def table_rows(file: TextFile, layouts: Sequence[Layout]) -> Rows | None:
    """None if no line near the top is a header that one of the layouts knows."""
    head = file.peek().split("\n")
    for above, line in enumerate(
        takewhile(lambda each: not each.lstrip().startswith("{"), head[:MOST_TITLE_LINES])
    ):
        delimiter, title = max(DELIMITERS, key=line.count), head[:above]
        names = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
        if not (found := recognise(names, layouts, table=True)):
            continue
        layout, columns = found
        # Prose may hold a word such as "prompt" between commas.
        is_plain = not "".join(title).strip() and all(re.fullmatch(r"\w+", name.strip()) for name in names)
        if columns.input_tokens is None and not (
            is_plain or is_named_as_data(file) or PROMPTS not in layouts
        ):
            continue
        if any(_is_data(each.split(delimiter), len(names)) for each in title):
            raise file.error("this is the header, but there are rows above it", line=above + 1)
        cells = _cells(file, islice(file.lines(), above + 1, None), delimiter, names, columns)
        sample = [
            (row, columns) for row in _sample(head[above + 1 : -1], delimiter) if len(row) == len(names)
        ]
        return Rows(layout, cells, remarks_on(title, names, columns), delimiter, sample)
    return None


def numeric_rows(lines: Sequence[str], delimiter: str) -> int:
    rows = (line.split(delimiter) for line in lines[:MOST_TITLE_LINES])
    return sum(len(row) > 1 and any(_NUMBER.fullmatch(cell.strip(' "')) for cell in row) for row in rows)


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and sum(bool(_NUMBER.fullmatch(cell.strip(' "'))) for cell in cells) > 1


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # it will be met again, with its line
        return []


def _cells(
    file: TextFile, lines: Iterator[str], delimiter: str, names: list[str], columns: Columns
) -> Iterator[tuple[list[str], Columns]]:
    used = [plain_name(names[place]) for place in columns if isinstance(place, int)]
    if twice := [name for name in used if list(map(plain_name, names)).count(name) > 1]:
        raise file.error(f"two columns are called {twice[0]}")
    needed, width = 1 + max(place for place in columns if isinstance(place, int)), len(names)
    csv.field_size_limit(MAX_LINE_CHARS)
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if not "".join(row).strip() or row == names:  # files that were joined repeat their header
                continue
            if len(row) != width and (len(row) < needed or "".join(row[width:]).strip()):
                raise file.error(f"this row has {len(row)} fields, and the header has {width}")
            yield row, columns
    except csv.Error as error:
        raise file.error(f"a quoted field is broken ({error})") from None
