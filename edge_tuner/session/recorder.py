"""Stores what a session does while a run is open, and passes everything on for display."""

from collections.abc import Callable

from edge_tuner.results.folder import RunWriter
from edge_tuner.schema.protocol import Event
from edge_tuner.schema.records import RequestRecord, Sample
from edge_tuner.session.observer import Observer


class Recorder:
    def __init__(self, display: Observer) -> None:
        self.records: list[RequestRecord] = []
        self.samples: list[Sample] = []
        self._display = display
        self._writer: RunWriter | None = None

    def begin(self, writer: RunWriter) -> None:
        self._writer, self.records, self.samples = writer, [], []

    def end(self) -> None:
        self._writer = None
        self.follow_clock(None)

    def follow_clock(self, clock: Callable[[], float] | None) -> None:
        self._display.follow_clock(clock)

    def announce(self, event: Event) -> None:
        self._display.announce(event)

    def add_record(self, record: RequestRecord) -> None:
        self._display.add_record(record)
        if self._writer and record.ended_s is not None:
            self.records.append(record)
            self._writer.add_record(record)

    def add_sample(self, sample: Sample) -> None:
        self._display.add_sample(sample)
        if self._writer:
            self.samples.append(sample)
            self._writer.add_sample(sample)

    def add_log_line(self, engine: int, line: str) -> None:
        self._display.add_log_line(engine, line)
        if self._writer:
            self._writer.add_log_line(engine, line)
