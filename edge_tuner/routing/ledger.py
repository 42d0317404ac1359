"""The life of every request: queued, dispatched, streaming, then exactly one outcome."""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from edge_tuner.schema.records import Outcome, RequestRecord

RECENT_KEPT = 256


class Ledger:
    def __init__(self, engines: int, on_change: Callable[[RequestRecord], None]) -> None:
        self._on_change = on_change
        self.active: dict[int, RequestRecord] = {}
        self.recent: deque[RequestRecord] = deque(maxlen=RECENT_KEPT)
        self.inflight = [0] * engines

    def open(self, record: RequestRecord) -> None:
        self._keep(record)

    def dispatch(self, request_id: int, engine: int, now: float) -> RequestRecord:
        self.inflight[engine] += 1
        return self._keep(
            replace(
                self.active[request_id],
                state="dispatched",
                engine=engine,
                inflight=self.inflight[engine],
                dispatched_s=now,
            )
        )

    def first_output(self, request_id: int, now: float) -> None:
        if (record := self.active.get(request_id)) and record.state == "dispatched":
            self._keep(replace(record, state="streaming", first_output_s=now))

    def close(self, request_id: int, outcome: Outcome, now: float, **measured: object) -> None:
        """Ends a request and frees its slot. A second outcome for the same request is ignored."""
        record = self.active.pop(request_id, None)
        if record is None:
            return
        if record.engine is not None:
            self.inflight[record.engine] -= 1
        self.recent.append(replace(record, state=outcome, ended_s=now, **measured))
        self._on_change(self.recent[-1])

    def _keep(self, record: RequestRecord) -> RequestRecord:
        self.active[record.id] = record
        self._on_change(record)
        return record
