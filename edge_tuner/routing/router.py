"""Admits requests to engines, through one bounded queue with a deadline.

Each method that can free or fill a slot returns the requests that must now be sent.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from edge_tuner.routing.ledger import Ledger, Rejection
from edge_tuner.routing.policies import POLICIES
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.run.records import Outcome, QueueState, RequestRecord

NO_ENGINE = "No engine was serving."

# An engine that fails at once always has the least inflight, and would get all the traffic.
_FAULTS_TO_REST = 3


class _Ticket(NamedTuple):
    deadline_s: float
    prefix: Sequence[int]
    tried: frozenset[int] = frozenset()


class Router:
    """Queues requests and assigns them to engines. `Traffic` makes one, and so does a prediction."""

    def __init__(self, engines: int, routing: Routing, on_change: Callable[[RequestRecord], None]) -> None:
        self.ledger = Ledger(engines, on_change)
        self._routing = routing
        self._has_limits = routing.has_limits
        self._policy = POLICIES[routing.policy]()
        self._serving = set(range(engines))
        self._faults = [0] * engines  # in a row
        self._queue: OrderedDict[int, _Ticket] = OrderedDict()  # oldest first
        self._sent: dict[int, _Ticket] = {}
        self._peak_depth = 0

    @property
    def wake_s(self) -> float:
        """Returns the deadline of the first queued request, at which `advance` must be called."""
        return next(iter(self._queue.values())).deadline_s if self._queue else math.inf

    def submit(self, record: RequestRecord, now: float, prefix: Sequence[int] = ()) -> list[RequestRecord]:
        self.ledger.open(record)
        self._queue[record.id] = _Ticket(now + self._routing.queue_deadline_s, prefix)
        dispatched = self.advance(now)
        if record.id in self._queue and len(self._queue) > self._routing.queue_size:
            self._reject(record.id, now, Rejection.QUEUE_FULL)
        self._peak_depth = max(self._peak_depth, len(self._queue))
        return dispatched

    def first_output(self, request_id: int, now: float) -> list[RequestRecord]:
        self.ledger.first_output(request_id, now)
        return self.advance(now)

    def finish(
        self, request_id: int, outcome: Outcome, now: float, **measured: object
    ) -> list[RequestRecord]:
        record = self.ledger.active.get(request_id)
        if record and record.engine is not None and outcome == "completed":
            self._faults[record.engine] = 0
        self._queue.pop(request_id, None)
        self._sent.pop(request_id, None)
        self.ledger.close(request_id, outcome, now, **measured)
        return self.advance(now)

    def fault(self, request_id: int, now: float, error: str, **measured: object) -> list[RequestRecord]:
        """Notes that an engine failed a request. One without output moves to an engine it has not tried."""
        record = self.ledger.active.get(request_id)
        if not record or record.engine is None:
            return []
        self._faults[record.engine] += 1
        ticket = self._sent[request_id]
        tried = ticket.tried | {record.engine}
        if record.state != "dispatched" or self._serving <= tried:
            return self.finish(request_id, "failed", now, error=error, **measured)
        del self._sent[request_id]
        self.ledger.take_back(request_id, error)
        # It was admitted once, so it goes first, even in a full queue. `wake_s` reads only the first
        # deadline, so this one must be no later than the next.
        deadline_s = min(self.wake_s, now + self._routing.queue_deadline_s)
        self._queue[request_id] = _Ticket(deadline_s, ticket.prefix, tried)
        self._queue.move_to_end(request_id, last=False)
        return self.advance(now)

    def remove_engine(self, engine: int) -> None:
        self._serving.discard(engine)

    def restore_engine(self, engine: int) -> None:
        self._serving.add(engine)
        self._faults[engine] = 0

    def is_resting(self, engine: int) -> bool:
        """An engine rests after several faults in a row. It then gets requests only if all others rest."""
        return self._faults[engine] >= _FAULTS_TO_REST

    def rotation(self) -> list[int]:
        return self._usable_engines(frozenset())

    def cancel_all(self, now: float, reason: str) -> None:
        self._queue.clear()
        self._sent.clear()
        for request_id in list(self.ledger.active):
            self.ledger.close(request_id, "cancelled", now, error=reason)

    def advance(self, now: float) -> list[RequestRecord]:
        """Rejects the queued requests that cannot be served, and dispatches those that now can."""
        dispatched = []
        skipped = 0
        while len(self._queue) > skipped:
            request_id, ticket = next(islice(self._queue.items(), skipped, None))
            if self._serving <= ticket.tried:
                self._reject(request_id, now, Rejection.NO_ENGINE)
            elif now >= ticket.deadline_s:
                self._reject(request_id, now, Rejection.DEADLINE_PASSED)
            elif self._has_limits and (limits := self._limits_reached(request_id, ticket)):
                if not (ticket.tried and limits == ["max_inflight_per_engine"]):
                    break
                skipped += 1  # those behind it may use the engine that it cannot
            else:
                self._sent[request_id] = self._queue.pop(request_id)
                engine = self._policy.pick(self._free_engines(ticket), self.ledger.inflight, ticket.prefix)
                dispatched.append(self.ledger.dispatch(request_id, engine, now))
        return dispatched

    def snapshot(self, now: float) -> QueueState:
        if not self._queue:
            return QueueState(peak=self._peak_depth)
        request_id, ticket = next(iter(self._queue.items()))
        return QueueState(
            depth=len(self._queue),
            peak=self._peak_depth,
            oldest_s=now - min(self.ledger.active[queued_id].arrival_s for queued_id in self._queue),
            held_by={
                limit: getattr(self._routing, limit) for limit in self._limits_reached(request_id, ticket)
            },
        )

    def _limits_reached(self, request_id: int, ticket: _Ticket) -> list[str]:
        """Returns the names of the limits that keep a request waiting. Queued requests count toward none."""
        ledger = self.ledger
        routing = self._routing
        tokens = ledger.awaiting_tokens + ledger.active[request_id].input_tokens
        reached = {
            "max_inflight_per_engine": not self._free_engines(ticket),
            "max_inflight": 0 < routing.max_inflight <= sum(ledger.inflight),
            "max_awaiting": 0 < routing.max_awaiting <= ledger.awaiting,
            # A prompt that is above the limit by itself goes once it can go alone.
            "max_awaiting_tokens": ledger.awaiting and 0 < routing.max_awaiting_tokens < tokens,
        }
        return [limit for limit, holds in reached.items() if holds]

    def _free_engines(self, ticket: _Ticket) -> list[int]:
        usable = self._usable_engines(ticket.tried)
        limit = self._routing.max_inflight_per_engine
        return [engine for engine in usable if self.ledger.inflight[engine] < limit] if limit else usable

    def _usable_engines(self, tried: frozenset[int]) -> list[int]:
        possible = sorted(self._serving - tried)
        if not any(self._faults):
            return possible
        return [engine for engine in possible if not self.is_resting(engine)] or possible

    def _reject(self, request_id: int, now: float, rejection: Rejection) -> None:
        messages = {
            Rejection.QUEUE_FULL: "The queue was full.",
            Rejection.NO_ENGINE: NO_ENGINE,
            Rejection.DEADLINE_PASSED: f"It waited {self._routing.queue_deadline_s:g} s in the queue.",
        }
        del self._queue[request_id]
        self.ledger.reject(request_id, rejection, now, messages[rejection])
