"""Lets the rows of a ranking learn from each other's sweeps, which are most of its work."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import le

# Queues are not quite monotonic: a slightly faster engine can miss what a slower one met.
_CLEAR_MARGIN = 1.15

_Costs = Sequence[float]


class SweepMemory:
    """Remembers which costs held a load, and which did not. A ranking has one.

    An engine that is clearly faster in every respect than one that held the load holds it too. One that is
    clearly slower than one that missed it, misses it too.
    """

    def __init__(self) -> None:
        self._surely_holding: dict[Hashable, list[_Costs]] = defaultdict(list)  # upper bounds
        self._surely_missing: dict[Hashable, list[_Costs]] = defaultdict(list)  # lower bounds

    def holds(self, case: Hashable, costs: _Costs, simulate: Callable[[], bool]) -> bool:
        """`case` stands for all that the answer depends on, apart from the costs."""
        if any(all(map(le, costs, bound)) for bound in self._surely_holding[case]):
            return True
        if any(all(map(le, bound, costs)) for bound in self._surely_missing[case]):
            return False
        if simulate():
            self._surely_holding[case].append([cost / _CLEAR_MARGIN for cost in costs])
            return True
        self._surely_missing[case].append([cost * _CLEAR_MARGIN for cost in costs])
        return False
