"""Whether a difference between two set-ups exceeds the noise between runs.

Only repeated runs show that noise: the requests of one run share its heat, its neighbours and its queue.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from edge_tuner.schema.statistics import student_t

Verdict = Literal["better", "worse", "no different", "within noise", "noise unknown"]

LEAST_PAIRS = 3
_NEGLIGIBLE = 0.01  # of the baseline: a figure that the arrivals fix has next to no noise


class Difference(NamedTuple):
    baseline: float
    value: float
    interval: tuple[float, float] | None  # of the change
    verdict: Verdict

    @property
    def change(self) -> float:
        return 0 if self.value == self.baseline else self.value - self.baseline


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Returns the 95% interval of the mean of at least three values."""
    reach = student_t(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - reach, fmean(values) + reach


def difference(
    baseline: Sequence[float], values: Sequence[float], *, paired: bool, lower_is_better: bool
) -> Difference:
    """If `paired`, the runs at the same place in the two lists were made one after the other."""
    means = fmean(baseline), fmean(values)
    if len({*baseline, *values}) == 1 and math.isfinite(means[0]):
        return Difference(*means, None, "no different")
    if not paired:
        return Difference(*means, None, "noise unknown")
    changes = [0 if value == base else value - base for base, value in zip(baseline, values, strict=True)]
    interval = None
    if all(map(math.isfinite, (*baseline, *values))):
        low, high = interval = mean_interval(changes)
        if max(abs(low), abs(high)) <= _NEGLIGIBLE * abs(means[0]):
            return Difference(*means, interval, "no different")
    elif len(set(changes)) == 1 and math.isinf(changes[0]):  # the same side lost too many requests each time
        low = high = changes[0]
    else:
        return Difference(*means, None, "noise unknown")
    if low <= 0 <= high:
        return Difference(*means, interval, "within noise")
    return Difference(*means, interval, "better" if (high < 0) == lower_is_better else "worse")
