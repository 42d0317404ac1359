"""The copy of its workload that a run keeps: a line about the whole, then its recordings and requests."""

import gzip
from itertools import islice
from typing import Annotated, BinaryIO

import msgspec

from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Request, Turn, Workload, pack_blocks
from edge_tuner.storage.files.document import FORMAT
from edge_tuner.storage.files.text import TextFile

NAME = "edge-tuner"

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Seconds = Annotated[float, msgspec.Meta(ge=0)]


class _Heading(msgspec.Struct, omit_defaults=True):
    workload: str
    format: int
    requests: _Count
    block_tokens: Annotated[float, msgspec.Meta(gt=0)]
    changes: tuple[str, ...]
    recordings: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 0


class _Row(msgspec.Struct, omit_defaults=True, gc=False):
    arrival_s: _Seconds
    input_tokens: _Count
    output_tokens: _Count
    hash_ids: tuple[int, ...] = ()
    conversation: int = 0
    delay_s: _Seconds | None = None
    turn: Turn | None = None


def write_stored(workload: Workload, target: BinaryIO) -> None:
    """The same workload always gives the same bytes, so that an export which holds it does too."""
    encode = msgspec.json.Encoder().encode_lines
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=target, mtime=0) as file:
        recordings = workload.recordings.values()
        size = len(workload.requests)
        file.write(
            encode([_Heading(NAME, FORMAT, size, workload.block_tokens, workload.changes, len(recordings))])
        )
        for recording in recordings:
            file.write(encode([recording]))
        for start in range(0, len(workload.requests), 1000):
            file.write(encode([_row(request) for request in workload.requests[start : start + 1000]]))


def _row(request: Request) -> _Row:
    arrival_s, prompt, reply, _, *rest = msgspec.structs.astuple(request)
    return _Row(arrival_s, prompt, reply, tuple(request.block_ids), *rest)


def is_stored(file: TextFile) -> bool:
    return file.peek().startswith(f'{{"workload":"{NAME}"')


def read_stored(file: TextFile) -> Workload:
    lines, decode, requests = file.lines(), msgspec.json.Decoder(_Row).decode, []
    try:
        heading = msgspec.json.decode(next(lines), type=_Heading)
        if heading.format != FORMAT:
            raise file.error(f"this release reads format {FORMAT}, not {heading.format}")
        recordings = [msgspec.json.decode(line, type=Recording) for line in islice(lines, heading.recordings)]
        for line in filter(str.strip, lines):
            arrival_s, prompt, reply, ids, *rest = msgspec.structs.astuple(decode(line))
            requests.append(Request(arrival_s, prompt, reply, pack_blocks(ids), *rest))
    except (msgspec.DecodeError, RecursionError) as error:
        raise file.error(f"not a stored request ({error})") from None
    if len(requests) != heading.requests:
        raise file.error(f"it has {len(requests):,} of its {heading.requests:,} requests", line=0)
    return Workload(
        requests=tuple(requests),
        recordings={recording.key(): recording for recording in recordings},
        format=NAME,
        block_tokens=heading.block_tokens,
        changes=heading.changes,
    )
