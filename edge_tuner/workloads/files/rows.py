"""Tells whether a file is JSON lines, one JSON document, a table or plain text."""

import csv
import re
from collections.abc import Sequence
from itertools import takewhile

from edge_tuner.storage.text import TextFile
from edge_tuner.workloads.files.layouts import PROMPTS, Columns, Layout
from edge_tuner.workloads.files.objects import NOT_WHOLE, json_document, json_lines, object_rows
from edge_tuner.workloads.files.recognition import MOST_TITLE_LINES, Rows, is_named_as_data, unknown_columns
from edge_tuner.workloads.files.tables import DELIMITERS, numeric_rows, table_rows

_DOCUMENT = re.compile(r'\[\s*(\{|\]\s*$|"(\\.|[^"\\])*"\s*[,\]])|\{[ \t]*\n\s*"')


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
        return object_rows(file, json_document(file, first_mark.end() - 1), layouts, title)
    if table := table_rows(file, layouts):
        return table
    looks_like_json = [bool(re.match(r'\{\s*"', line)) for line in filled[:MOST_TITLE_LINES]]
    if looks_like_json[0] or 2 * sum(looks_like_json) >= len(looks_like_json):
        title = list(takewhile(lambda line: not line.startswith("{"), head))
        if damaged := [place for place, line in enumerate(title, 1) if '":' in line or line.endswith("}")]:
            raise file.error(NOT_WHOLE, line=damaged[0])
        return object_rows(file, json_lines(file), layouts, title)
    delimiter = max(DELIMITERS, key=lambda each: numeric_rows(filled, each))
    is_table = 2 * numeric_rows(filled, delimiter) >= len(filled[:MOST_TITLE_LINES])
    if is_table or PROMPTS not in layouts or is_named_as_data(file):
        header = max(filled[:MOST_TITLE_LINES], key=lambda line: line.count(delimiter))
        raise unknown_columns(
            file, next(csv.reader([header[:10_000]], delimiter=delimiter)), layouts, head.index(header) + 1
        )
    prompts = (([line.strip()], Columns(prompt=0)) for line in file.lines() if line.strip())
    return Rows(PROMPTS, prompts)
