"""Which engine gets the next request."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Protocol

_PREFIXES_KEPT = 4096  # for each engine
_SLACK = (
    2  # how many more requests than the least busy engine one may have, and still be chosen for its cache
)


class Policy(Protocol):
    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        """One of `candidates`, the engines that can take a request. There is at least one.

        `prefix` has a key for each of the prompt's beginnings, shortest first.
        """


class RoundRobin:
    def __init__(self) -> None:
        self._cursor = 0

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        engine = min(candidates, key=lambda engine: (engine - self._cursor) % len(inflight))
        self._cursor = engine + 1
        return engine


class LeastInflight:
    """The lowest count wins. Ties rotate, or a light load would all go to the first engine."""

    def __init__(self) -> None:
        self._ties = RoundRobin()

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        lowest = min(inflight[engine] for engine in candidates)
        return self._ties.pick(
            [engine for engine in candidates if inflight[engine] == lowest], inflight, prefix
        )


class PrefixAffinity:
    """The engine that was lately sent most of the same prefix wins, unless it is much busier than another."""

    def __init__(self) -> None:
        self._ties = LeastInflight()
        self._seen: dict[int, OrderedDict[int, None]] = {}

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        lowest = min(inflight[engine] for engine in candidates)
        shared = {
            engine: sum(key in self._seen.get(engine, ()) for key in prefix)
            for engine in candidates
            if inflight[engine] <= lowest + _SLACK
        }
        most = max(shared.values())
        engine = self._ties.pick([each for each, count in shared.items() if count == most], inflight, prefix)
        seen = self._seen.setdefault(engine, OrderedDict())
        for key in prefix:
            seen[key] = None
            seen.move_to_end(key)
        while len(seen) > _PREFIXES_KEPT:
            seen.popitem(last=False)
        return engine


POLICIES: dict[str, Callable[[], Policy]] = {
    "least_inflight": LeastInflight,
    "round_robin": RoundRobin,
    "prefix_affinity": PrefixAffinity,
}
