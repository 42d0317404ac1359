"""The rows of a file, whether it is JSON lines, one JSON document, a table or plain text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

import msgspec

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.spelling import plain_name
from edge_tuner.schema.units import count_of, format_bytes
from edge_tuner.storage.text import MAX_LINE_CHARS, TextFile
from edge_tuner.workloads.files.layouts import HOW_TO_MAP, PROMPTS, Columns, Layout

MAX_NESTING = 256
_MOST_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_NOT_PROSE = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".html", ".xml")
_BETWEEN_ITEMS = re.compile(r"[\s,\]]*")
_DOCUMENT = re.compile(r'\[\s*(\{|\]\s*$|"(\\.|[^"\\])*"\s*[,\]])|\{[ \t]*\n\s*"')
_NOT_WHOLE = "this is not a whole JSON object. The file has one on each line"
_TIME_LIKE = re.compile(r"^(time|date|ts$|start|created|arriv)|timestamp|datetime")
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")


class UnknownColumnsError(BadInputError):
    def __init__(self, message: object, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


class Rows(NamedTuple):
    """While a row is in hand, the file's `line` is that row's."""

    layout: Layout
    items: Iterator[tuple[Any, Columns]]
    remarks: Sequence[str] = ()
    delimiter: str = ""
    sample: Sequence[tuple[Any, Columns]] = ()  # of a table, to see how it writes numbers


def rows_of(file: TextFile, layouts: Sequence[Layout]) -> Rows:
    head = [line.strip() for line in file.peek().split("\n")]
    filled = [line for line in head if line]
    if not filled:
        raise file.error("the file is empty")
    first_mark = re.search(r"^\s*[\[{]", file.peek(), re.MULTILINE)
    if (
        first_mark
        and file.peek().count("\n", 0, first_mark.start()) < 5
        and _DOCUMENT.match(file.peek(), first_mark.end() - 1)
    ):
        title = file.peek()[: first_mark.start()].split("\n")
        return _objects(file, _json_document(file, first_mark.end() - 1), layouts, title)
    if table := _table(file, layouts):
        return table
    looks_like_json = [bool(re.match(r'\{\s*"', line)) for line in filled[:_MOST_TITLE_LINES]]
    if looks_like_json[0] or 2 * sum(looks_like_json) >= len(looks_like_json):
        title = list(takewhile(lambda line: not line.startswith("{"), head))
        if damaged := [place for place, line in enumerate(title, 1) if '":' in line or line.endswith("}")]:
            raise file.error(_NOT_WHOLE, line=damaged[0])
        return _objects(file, _json_lines(file), layouts, title)
    delimiter = max(_DELIMITERS, key=lambda each: _numeric_rows(filled, each))
    is_table = 2 * _numeric_rows(filled, delimiter) >= len(filled[:_MOST_TITLE_LINES])
    if is_table or PROMPTS not in layouts or _is_named_as_data(file):
        header = max(filled[:_MOST_TITLE_LINES], key=lambda line: line.count(delimiter))
        raise _unknown(
            file, next(csv.reader([header[:10_000]], delimiter=delimiter)), layouts, head.index(header) + 1
        )
    prompts = (([line.strip()], Columns(prompt=0)) for line in file.lines() if line.strip())
    return Rows(PROMPTS, prompts)


def _is_named_as_data(file: TextFile) -> bool:
    return any(suffix.lower() in _NOT_PROSE for suffix in file.path.suffixes)


def _time_like(names: Sequence[str]) -> list[str]:
    return [name for name in names if _TIME_LIKE.search(plain_name(name))]


def _remarks(title: Sequence[str], names: Sequence[str], columns: Columns) -> list[str]:
    skipped = sum(bool(line.strip()) for line in title)
    remarks = [f"{count_of(skipped, 'line')} above the rows taken for a title"] if skipped else []
    if columns.time is None and (unused := _time_like(names)):
        remarks.append(
            f"the column {unused[0][:40]!r} is not used; name it in columns if it holds arrival times"
        )
    return remarks


def _numeric_rows(lines: Sequence[str], delimiter: str) -> int:
    rows = (line.split(delimiter) for line in lines[:_MOST_TITLE_LINES])
    return sum(len(row) > 1 and any(_NUMBER.fullmatch(cell.strip(' "')) for cell in row) for row in rows)


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and sum(bool(_NUMBER.fullmatch(cell.strip(' "'))) for cell in cells) > 1


def _unknown(file: TextFile, names: list[str], layouts: Sequence[Layout], line: int) -> UnknownColumnsError:
    found = ", ".join(repr(name.strip()[:40]) for name in names[:20]) or "none"
    if PROMPTS in layouts:
        problem = f"these are not the columns of a known format: {found}. {HOW_TO_MAP}"
    else:
        problem = (
            f"the columns setting names {', '.join(layouts[0].names.values())}, but the file has {found}"
        )
    return UnknownColumnsError(file.error(problem, line=line), names[:200])


def _recognise(
    names: Sequence[str], layouts: Sequence[Layout], *, table: bool
) -> tuple[Layout, Columns] | None:
    for layout in layouts:
        columns = layout.bind(names, by_position=table)
        mapped = PROMPTS not in layouts
        if (
            columns
            and not mapped
            and columns.time is None
            and columns.input_tokens is not None
            and _time_like(names)
        ):
            return None  # a trace, whose times must not be replaced by made-up ones
        if columns and not (mapped and table and len(layout.names) > len(columns) - columns.count(None)):
            return layout, columns
    return None


def _table(file: TextFile, layouts: Sequence[Layout]) -> Rows | None:
    head = file.peek().split("\n")
    for above, line in enumerate(head[:_MOST_TITLE_LINES]):
        if line.lstrip().startswith("{"):
            return None
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True)[:1]:
            names = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if not (found := _recognise(names, layouts, table=True)):
                continue
            # Prose may hold a word such as "prompt" between commas.
            is_plain_header = not "".join(head[:above]).strip() and all(
                re.fullmatch(r"\w+", name.strip()) for name in names
            )
            if found[1].input_tokens is None and not (
                is_plain_header or _is_named_as_data(file) or PROMPTS not in layouts
            ):
                continue
            if any(_is_data(each.split(delimiter), len(names)) for each in head[:above]):
                raise file.error("this is the header, but there are rows above it", line=above + 1)
            lines = file.lines()
            for _ in islice(lines, above + 1):
                pass
            split = (row.split(delimiter) for row in head[above + 1 : -1] if '"' not in row)
            quoted = csv.reader((row for row in head[above + 1 : -1] if '"' in row), delimiter=delimiter)
            sample = [(row, found[1]) for row in (*split, *_tolerant(quoted)) if len(row) == len(names)]
            return Rows(
                found[0],
                _cells(file, lines, delimiter, names, found[1]),
                _remarks(head[:above], names, found[1]),
                delimiter,
                sample,
            )
    return None


def _tolerant(rows: Iterator[list[str]]) -> list[list[str]]:
    try:
        return list(rows)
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


def _objects(file: TextFile, values: Iterator[Any], layouts: Sequence[Layout], title: Sequence[str]) -> Rows:
    first = next(values, None)
    if first is None:
        raise file.error("the file has no requests", line=0)
    if isinstance(first, str):
        return Rows(PROMPTS, (([each], Columns(prompt=0)) for group in ([first], values) for each in group))
    if not (found := isinstance(first, dict) and _recognise(list(first), layouts, table=False)):
        raise _unknown(file, list(first) if isinstance(first, dict) else [], layouts, file.line)
    layout = found[0]

    def bound() -> Iterator[tuple[Any, Columns]]:
        yield first, found[1]
        shapes: dict[tuple[str, ...], Columns | None] = {}
        unseen = set(layout.names) if layout.name == "mapped" else set()
        for row in values:
            if not isinstance(row, dict):
                raise file.error("this is not a JSON object, as the rows before it are")
            if not (columns := shapes.get(shape := tuple(row))):
                if not (columns := layout.bind(shape)):
                    raise file.error(f"a row of this file needs {layout.needs()}")
                shapes[shape] = columns
            yield row, columns
        for field in unseen:
            if all(getattr(each, field) is None for each in (found[1], *shapes.values())):
                raise _unknown(file, list(first), layouts, 0)

    return Rows(layout, bound(), _remarks(title, list(first), found[1]))


def _json_lines(file: TextFile) -> Iterator[Any]:
    decode, started = msgspec.json.Decoder().decode, False
    for line in file.lines():
        if not (started := started or line.lstrip().startswith("{")):
            continue  # a title
        try:
            value = decode(line)
        except RecursionError:
            raise file.error(f"nested more than {MAX_NESTING} deep") from None
        except msgspec.DecodeError:
            if not line.strip():
                continue
            try:
                value = json.loads(line)  # which also takes half of a character, as chat logs have
            except (ValueError, RecursionError):
                raise file.error(_NOT_WHOLE) from None
        if len(line) > 2 * MAX_NESTING and line.count("[") + line.count("{") > MAX_NESTING:
            _check_nesting(file, value)
        yield value


def _json_document(file: TextFile, beginning: int) -> Iterator[Any]:
    """The items of one array, or objects one after another, without holding the whole file."""
    blocks, decode = file.blocks(), json.JSONDecoder().raw_decode
    text = next(blocks)
    is_array = text[beginning] == "["
    position, line = beginning + is_array, 1
    counted, closed = 0, False
    while True:
        between = _BETWEEN_ITEMS.match(text, position)
        assert between
        start, closed = between.end(), closed or "]" in between[0]
        file.line = line = line + text.count("\n", counted, start)
        counted = position = start
        try:
            value, position = decode(text, start)
        except RecursionError:
            raise file.error(f"nested more than {MAX_NESTING} deep") from None
        except ValueError as error:
            # Twice as much each time, so that one long item is not parsed over and over.
            more = "".join(islice(blocks, 1 + (len(text) - start) // 200_000))
            if not more and start == len(text) and closed == is_array:
                return
            wrong_at = getattr(error, "pos", start)
            if not more or (len(text) - wrong_at > 100 and "Unterminated" not in str(error)):
                line += text.count("\n", start, wrong_at)
                raise file.error("the JSON is broken or cut off here", line=line) from None
            if len(text) - start > MAX_LINE_CHARS:
                raise file.error(f"this item is longer than {format_bytes(MAX_LINE_CHARS)}") from None
            text, position, counted = text[start:] + more, 0, 0
            continue
        if text.count("[", start, position) + text.count("{", start, position) > MAX_NESTING:
            _check_nesting(file, value)
        yield value


def _check_nesting(file: TextFile, value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [
            item
            for items in inner
            if isinstance(items, Iterable)
            for item in items
            if isinstance(item, dict | list)
        ]
        if not level:
            return
    raise file.error(f"nested more than {MAX_NESTING} deep")
