"""Reads what a client has missed of a run back from the run's folder."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from edge_tuner.results.folder import REQUESTS_FILE, SAMPLES_FILE, service_folder
from edge_tuner.schema.run.records import RequestRecord, Sample
from edge_tuner.schema.worker_messages import ONLY_SERVICE, LogLine, RunBegan, RunUpdate

Lines = Mapping[str, Mapping[str, int]]  # as in a `JobPosition`

# The reading shares the interpreter with requests that are being timed, so it goes in short steps.
_STEP_BYTES = 32_768
_PAUSE_S = 0.002
_WRITER_WAIT_S = 5  # for lines that were announced, and are still on their way to the disk
_LOG_NAME = re.compile(r"engine-(\d+)\.log")


class Backlog(NamedTuple):
    """A feed sends one in the place of the updates that its client did not get. It is read off the loop."""

    run: RunBegan
    start: Lines
    end: Lines | None  # None for a run that has ended, whose files are whole

    def updates(self) -> Iterator[RunUpdate]:
        if not self.run.folder:
            return
        for service in dict.fromkeys([*(service.name for service in self.run.services), ONLY_SERVICE]):
            for update in self._updates_of(service):
                yield RunUpdate(services={service: update}) if service else update

    def _updates_of(self, service: str) -> Iterator[RunUpdate]:
        folder = service_folder(Path(self.run.folder), service) if service else Path(self.run.folder)
        logs = sorted(path.name for path in folder.glob("engine-*.log") if _LOG_NAME.fullmatch(path.name))
        for name in (REQUESTS_FILE, SAMPLES_FILE, *logs):
            start = self.start.get(service, {}).get(name, 0)
            end = None if self.end is None else self.end.get(service, {}).get(name, 0)
            with suppress(OSError, msgspec.DecodeError):  # It was deleted, or damaged by a power cut.
                for lines in _read_lines(folder / name, start, end):
                    yield _as_update(name, lines)


def _read_lines(path: Path, start: int, end: int | None) -> Iterator[list[bytes]]:
    """Yields the file's whole lines from number `start` up to `end`, a few at a time."""
    if end is not None and end <= start:
        return
    passed = 0
    unfinished = b""
    waited_s = 0.0
    with path.open("rb") as file:
        while end is None or passed < end:
            piece = file.read(_STEP_BYTES)
            if not piece and (end is None or waited_s > _WRITER_WAIT_S):
                return
            *lines, unfinished = (unfinished + piece).split(b"\n")
            if wanted := lines[max(0, start - passed) : None if end is None else end - passed]:
                yield wanted
            passed += len(lines)
            if wanted or not piece:
                time.sleep(_PAUSE_S)
            waited_s = 0 if piece else waited_s + _PAUSE_S


def _as_update(name: str, lines: list[bytes]) -> RunUpdate:
    if log := _LOG_NAME.fullmatch(name):
        return RunUpdate(log=tuple(LogLine(int(log[1]), line.decode(errors="replace")) for line in lines))
    if name == SAMPLES_FILE:
        samples = tuple(msgspec.json.decode(line, type=Sample) for line in lines)
        return RunUpdate(now_s=samples[-1].at_s, samples=samples)
    records = [msgspec.json.decode(line, type=RequestRecord) for line in lines]
    records.sort(key=lambda record: record.arrival_s)
    return RunUpdate(records=tuple(replace(record, gaps_us=()) for record in records))
