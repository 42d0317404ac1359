"""The policies that choose the engine for a request."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Protocol

_PREFIXES_KEPT = 4096  # for each engine
# An engine is chosen for its cache only while it has at most this many requests more than the least busy.
_MAX_EXTRA_INFLIGHT = 2


class Policy(Protocol):
    """A way to choose an engine. The router makes one from `POLICIES`, and asks it for every request."""

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        """Returns one of `candidates`, the engines that can take a request. There is at least one.

        `prefix` has a key for each of the prompt's beginnings, shortest first.
        """


class RoundRobin:
    def __init__(self) -> None:
        self._cursor = 0

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        engine = candidates[0]
        if len(candidates) > 1:
            engine = min(candidates, key=lambda engine: (engine - self._cursor) % len(inflight))
        self._cursor = engine + 1
        return engine


class LeastInflight:
    """Picks the engine with the fewest requests. Ties rotate, to spread a light load."""

    def __init__(self) -> None:
        self._ties = RoundRobin()

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        lowest = min(inflight[engine] for engine in candidates)
        return self._ties.pick(
            [engine for engine in candidates if inflight[engine] == lowest], inflight, prefix
        )


class PrefixAffinity:
    """Picks the engine that recently got the most of this prefix, unless it is much busier than another."""

    def __init__(self) -> None:
        self._ties = LeastInflight()
        self._seen: dict[int, OrderedDict[int, None]] = {}

    def pick(self, candidates: Sequence[int], inflight: Sequence[int], prefix: Sequence[int]) -> int:
        lowest = min(inflight[engine] for engine in candidates)
        shared = {
            engine: sum(1 for key in prefix if key in self._seen.get(engine, ()))
            for engine in candidates
            if inflight[engine] <= lowest + _MAX_EXTRA_INFLIGHT
        }
        most = max(shared.values())
        best = [candidate for candidate, count in shared.items() if count == most]
        engine = self._ties.pick(best, inflight, prefix)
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
