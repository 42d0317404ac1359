"""Mooncake JSONL: one request a line, with its time in milliseconds."""

from pathlib import Path
from typing import Annotated

import msgspec

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.workload import Request, Workload
from edge_tuner.storage.text import read_lines

BLOCK_TOKENS = 512

_Length = Annotated[int, msgspec.Meta(ge=0, le=100_000_000)]


class _Row(msgspec.Struct, gc=False):
    timestamp: Annotated[float, msgspec.Meta(ge=0, le=1e15)]
    input_length: _Length
    output_length: _Length
    hash_ids: tuple[int, ...] | None = None


def read_mooncake(path: Path) -> Workload:
    decode = msgspec.json.Decoder(_Row, strict=False).decode
    rows = []
    for number, line in read_lines(path):
        if line.strip():
            try:
                rows.append(decode(line))
            except (msgspec.DecodeError, RecursionError) as error:
                raise BadInputError(f"{path}, line {number}: {_explain(error)}.") from None
    if not rows:
        raise BadInputError(f"{path}: the trace has no requests.")
    rows.sort(key=lambda row: row.timestamp)
    start = rows[0].timestamp
    requests = tuple(
        Request(
            (row.timestamp - start) / 1000, row.input_length or 1, row.output_length or 1, row.hash_ids or ()
        )
        for row in rows
    )
    empty = sum(not (row.input_length and row.output_length) for row in rows)
    changes = (f"{empty:,} with a length of 0 given one token",) if empty else ()
    return Workload(requests=requests, block_tokens=BLOCK_TOKENS, changes=changes)


def _explain(error: Exception) -> str:
    if not isinstance(error, msgspec.ValidationError):
        return "this is not a whole JSON object. A Mooncake trace has one on each line"
    problem, _, key = str(error).replace("`", "").partition(" - at $.")
    if key:
        return f"{key}: {problem[0].lower()}{problem[1:]}"
    return f"{problem}. A Mooncake request has timestamp, input_length and output_length"
