"""When each request of a workload is sent. A state machine that is told the time."""

from edge_tuner.schema.workload import Load, Workload

_LONGEST_DRAIN_S = 120.0
_SHORTEST_DRAIN_S = 10.0


class Schedule:
    """Times count from the start of the replay."""

    def __init__(self, workload: Workload, load: Load) -> None:
        self._requests = workload.requests
        self._concurrency = load.concurrency if load.mode == "concurrency" else None
        self._duration_s = load.duration_s or float("inf")
        self._drain_s = load.drain_s or min(_LONGEST_DRAIN_S, max(_SHORTEST_DRAIN_S, self._duration_s))
        self._sent = 0
        self._open = 0
        self._turned_away = 0
        self.drain_deadline_s: float | None = None  # set once nothing more will be sent

    def take(self, now: float) -> tuple[int, float] | None:
        """The index and the arrival time of a request that is due."""
        if self.drain_deadline_s is not None:
            return None
        if self._concurrency is None:
            arrival_s = self._requests[self._sent].arrival_s  # not `now`: a late send must not hide
            if arrival_s > now:
                return None
        elif now >= self._duration_s:
            self.drain_deadline_s = now + self._drain_s
            return None
        elif self._open + self._turned_away < self._concurrency:
            arrival_s = now
        else:
            return None
        self._sent += 1
        self._open += 1
        if self._sent == len(self._requests):
            self.drain_deadline_s = now + self._drain_s
        return self._sent - 1, arrival_s

    def request_ended(self, *, rejected: bool = False) -> None:
        """A place whose request was rejected waits for another to end, or it would use up the workload."""
        self._open -= 1
        self._turned_away = self._turned_away + 1 if rejected and self._open else 0

    @property
    def wake_s(self) -> float:
        """The next moment at which something is due, whether or not a request ends first."""
        if self.drain_deadline_s is not None:
            return self.drain_deadline_s
        return self._requests[self._sent].arrival_s if self._concurrency is None else self._duration_s

    def over(self, now: float) -> bool:
        return self.drain_deadline_s is not None and (self._open == 0 or now >= self.drain_deadline_s)
