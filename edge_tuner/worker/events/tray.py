"""Gathers what a service has to show between two updates."""

from collections.abc import Callable

from msgspec.structs import replace

from edge_tuner.schema.run.records import RequestRecord, Sample
from edge_tuner.schema.worker_messages import EngineStatus, Event, LogLine, RunUpdate


class Tray:
    """The observer of one service, or of a whole run. The outbox makes it, and empties it into updates."""

    def __init__(
        self,
        service: str,
        announce: Callable[[Event], None],
        follow_clock: Callable[[Callable[[], float] | None], None],
    ) -> None:
        self.open_records: dict[int, RequestRecord] = {}
        self._service = service
        self._announce = announce
        self._follow_clock = follow_clock
        self._records: dict[int, RequestRecord] = {}  # only the latest state of each
        self._samples: list[Sample] = []
        self._log_lines: list[LogLine] = []

    def follow_clock(self, clock: Callable[[], float] | None) -> None:
        self._follow_clock(clock)

    def announce(self, event: Event) -> None:
        if isinstance(event, EngineStatus):
            event = replace(event, service=self._service)
        self._announce(event)

    def add_record(self, record: RequestRecord) -> None:
        self._records[record.id] = record
        if record.ended_s is None:
            self.open_records[record.id] = record
        else:
            self.open_records.pop(record.id, None)

    def add_sample(self, sample: Sample) -> None:
        self._samples.append(sample)

    def add_log_line(self, engine: int, line: str) -> None:
        self._log_lines.append(LogLine(engine, line))

    @property
    def is_empty(self) -> bool:
        return not (self._records or self._samples or self._log_lines)

    def take(self, now_s: float | None) -> RunUpdate:
        update = RunUpdate(
            now_s=now_s,
            records=tuple(self._records.values()),
            samples=tuple(self._samples),
            log=tuple(self._log_lines),
        )
        self._records.clear()
        self._samples.clear()
        self._log_lines.clear()
        return update
