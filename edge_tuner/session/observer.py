"""Whoever watches a session. Every call comes on the event loop and must return at once."""

from collections.abc import Callable
from typing import Protocol

from edge_tuner.schema.run.records import RequestRecord, Sample
from edge_tuner.schema.worker_messages import Event


class Observer(Protocol):
    def follow_clock(self, clock: Callable[[], float] | None) -> None:
        """Takes the replay's clock when it starts, and None when it ends."""

    def announce(self, event: Event) -> None: ...

    def add_record(self, record: RequestRecord) -> None: ...

    def add_sample(self, sample: Sample) -> None: ...

    def add_log_line(self, engine: int, line: str) -> None: ...


class Unobserved:
    """The observer of a session that no one watches."""

    def follow_clock(self, clock: Callable[[], float] | None) -> None: ...

    def announce(self, event: Event) -> None: ...

    def add_record(self, record: RequestRecord) -> None: ...

    def add_sample(self, sample: Sample) -> None: ...

    def add_log_line(self, engine: int, line: str) -> None: ...
