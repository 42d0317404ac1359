"""Which engine gets the next request."""

from collections.abc import Callable, Sequence
from typing import Protocol


class Policy(Protocol):
    def pick(self, candidates: Sequence[int], inflight: Sequence[int]) -> int:
        """One of `candidates`, the engines that can take a request. There is at least one."""


class RoundRobin:
    def __init__(self) -> None:
        self._cursor = 0

    def pick(self, candidates: Sequence[int], inflight: Sequence[int]) -> int:
        engine = min(candidates, key=lambda engine: (engine - self._cursor) % len(inflight))
        self._cursor = engine + 1
        return engine


class LeastInflight:
    """The lowest count wins. Ties rotate, or a light load would all go to the first engine."""

    def __init__(self) -> None:
        self._ties = RoundRobin()

    def pick(self, candidates: Sequence[int], inflight: Sequence[int]) -> int:
        lowest = min(inflight[engine] for engine in candidates)
        return self._ties.pick([engine for engine in candidates if inflight[engine] == lowest], inflight)


POLICIES: dict[str, Callable[[], Policy]] = {"least_inflight": LeastInflight, "round_robin": RoundRobin}
