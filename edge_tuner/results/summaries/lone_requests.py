"""Picks out the requests of a run that no other overlapped. Their pace is that of one user."""

from array import array
from statistics import median

from edge_tuner.schema.run.records import RequestRecord


class LoneRequests:
    """Takes the records of one model's requests as they end. A `Tally` has one."""

    def __init__(self) -> None:
        self._busy_until_s = 0.0
        self._ends_s = array("d")
        self._tpots_ms = array("d")

    def add(self, record: RequestRecord) -> None:
        if record.dispatched_s is None or record.ended_s is None:
            return
        while self._ends_s and self._ends_s[-1] > record.dispatched_s:  # These had this one beside them.
            self._ends_s.pop()
            self._tpots_ms.pop()
        counts = record.state == "completed" and not record.warmup
        if counts and record.dispatched_s >= self._busy_until_s and (tpot_ms := record.tpot_ms):
            self._ends_s.append(record.ended_s)
            self._tpots_ms.append(tpot_ms)
        self._busy_until_s = max(self._busy_until_s, record.ended_s)

    def tokens_per_s(self) -> float | None:
        return 1000 / median(self._tpots_ms) if self._tpots_ms else None
