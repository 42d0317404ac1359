"""95% intervals for figures whose tokens or words come in groups.

The tokens of one chunk share their context, and the words of one recording share their voice and noise.
So each chunk or recording counts as one observation.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, stdev

from edge_tuner.schema.run.quality import Interval
from edge_tuner.schema.statistics import student_t

LEAST_GROUPS = 3

_MOST_LIKENESS = 0.8
_ERRORS_BEHIND_NONE = 3  # With this many expected, a count is zero one time in twenty.


def divergence_interval(chunk_means: Sequence[float]) -> Interval:
    """Returns the interval of the mean. It is wider where neighbouring chunks are alike."""
    mean = fmean(chunk_means)
    deviations = [value - mean for value in chunk_means]
    squares = sum(deviation**2 for deviation in deviations)
    autocorrelation = sum(one * other for one, other in pairwise(deviations)) / squares if squares else 0
    count = len(chunk_means)
    likeness = min(max(0, autocorrelation + 1 / count), _MOST_LIKENESS)  # A sample's is too low by that much.
    independent = count * (1 - likeness) / (1 + likeness)  # how many unrelated chunks would say as much
    reach = student_t(round(independent) - 1) * math.sqrt(squares / (count - 1) / independent)
    return _around_positive(max(0, mean), reach)


def error_rate_interval(errors: Sequence[int], words: Sequence[int]) -> Interval:
    """Returns the interval of all errors over all words, from the two counts of each recording."""
    if not any(errors):
        return 0, _ERRORS_BEHIND_NONE / sum(words)
    rate = sum(errors) / sum(words)
    # A few recordings can agree by chance, so it is never narrower than for errors that come one by one.
    one_by_one = student_t(len(words) - 1) * math.sqrt(sum(errors)) / sum(words)
    return _around_positive(rate, max(_ratio_reach(errors, words), one_by_one))


def error_change_interval(more_errors: Sequence[int], words: Sequence[int]) -> Interval:
    """Returns the interval of the change in the rate, from how many more errors each recording had."""
    change = sum(more_errors) / sum(words)
    reach = max(_ratio_reach(more_errors, words), _ERRORS_BEHIND_NONE / sum(words))
    return change - reach, change + reach


def _ratio_reach(counts: Sequence[int], words: Sequence[int]) -> float:
    """Returns Student's t times the standard error of all counts over all words."""
    ratio = sum(counts) / sum(words)
    deviations = [count - ratio * own for count, own in zip(counts, words, strict=True)]
    return student_t(len(words) - 1) * stdev(deviations) / math.sqrt(len(words)) / fmean(words)


def _around_positive(mean: float, reach: float) -> Interval:
    """Losses have a long upper tail, which a small sample tends to miss.

    The upper end is therefore that of an interval on the logarithm of the mean.
    """
    relative = min(1, reach / mean) if mean and reach else 1
    return max(0, mean - reach), mean + reach * math.expm1(relative) / relative
