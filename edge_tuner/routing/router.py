"""Admits requests to engines, through one bounded queue with a deadline.

Each method that can free or fill a slot returns the requests that must now be sent.
"""

from collections import OrderedDict
from collections.abc import Callable

from edge_tuner.routing.ledger import Ledger
from edge_tuner.routing.policies import POLICIES
from edge_tuner.schema.project import Routing
from edge_tuner.schema.records import Outcome, RequestRecord

# An engine that fails at once always has the least inflight, and would get all the traffic. After this
# many failures in a row it gets only one request a second, until one succeeds.
_FAILURES_TO_REST = 3
_REST_S = 1.0


class Router:
    def __init__(self, engines: int, routing: Routing, on_change: Callable[[RequestRecord], None]) -> None:
        self.ledger = Ledger(engines, on_change)
        self._routing = routing
        self._policy = POLICIES[routing.policy]()
        self._serving = list(range(engines))
        self._failures = [0] * engines
        self._rested_at = [0.0] * engines
        self._deadlines: OrderedDict[int, float] = OrderedDict()  # the queue, oldest first

    @property
    def wake_s(self) -> float:
        """When the oldest waiter's deadline passes."""
        return next(iter(self._deadlines.values()), float("inf"))

    def submit(self, record: RequestRecord, now: float) -> list[RequestRecord]:
        self.ledger.open(record)
        self._deadlines[record.id] = now + self._routing.queue_deadline_s
        dispatched = self.advance(now)
        if len(self._deadlines) > self._routing.queue_size:
            self._reject(record.id, now, "The queue was full.")
        return dispatched

    def finish(
        self, request_id: int, outcome: Outcome, now: float, **measured: object
    ) -> list[RequestRecord]:
        self._deadlines.pop(request_id, None)
        record = self.ledger.active.get(request_id)
        if record and record.engine is not None and outcome != "cancelled":
            self._failures[record.engine] = self._failures[record.engine] + 1 if outcome == "failed" else 0
        self.ledger.close(request_id, outcome, now, **measured)
        return self.advance(now)

    def remove_engine(self, engine: int) -> None:
        if engine in self._serving:
            self._serving.remove(engine)

    def cancel_all(self, now: float, reason: str) -> None:
        self._deadlines.clear()
        for request_id in list(self.ledger.active):
            self.ledger.close(request_id, "cancelled", now, error=reason)

    def advance(self, now: float) -> list[RequestRecord]:
        dispatched = []
        limit = self._routing.max_inflight_per_engine or float("inf")
        while self._deadlines:
            request_id, deadline = next(iter(self._deadlines.items()))
            if not self._serving:
                self._reject(request_id, now, "No engine was serving.")
            elif now >= deadline:
                self._reject(request_id, now, f"It waited {self._routing.queue_deadline_s:g} s in the queue.")
            elif free := [engine for engine in self._trusted(now) if self.ledger.inflight[engine] < limit]:
                del self._deadlines[request_id]
                engine = self._policy.pick(free, self.ledger.inflight)
                self._rested_at[engine] = now + _REST_S
                dispatched.append(self.ledger.dispatch(request_id, engine, now))
            else:
                break
        return dispatched

    def _trusted(self, now: float) -> list[int]:
        sound = [engine for engine in self._serving if self._failures[engine] < _FAILURES_TO_REST]
        return [
            engine
            for engine in self._serving
            if not sound or engine in sound or now >= self._rested_at[engine]
        ]

    def _reject(self, request_id: int, now: float, reason: str) -> None:
        del self._deadlines[request_id]
        self.ledger.close(request_id, "rejected", now, error=reason)
