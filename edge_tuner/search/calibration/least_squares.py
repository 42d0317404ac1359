"""A small least-squares fit. It runs beside the engines, where numpy would take 12 MiB for good."""

import math
from collections.abc import Sequence
from itertools import compress, product
from operator import mul

_RIDGE = 1e-3  # spreads a rise evenly over columns that no row tells apart


def best_nonnegative_fit(columns: Sequence[Sequence[float]]) -> list[float]:
    """Returns the weights, none below zero, with which the columns add up most nearly to 1 in every row."""
    scales = [math.hypot(*column) + 1e-12 for column in columns]
    scaled = [[value / scale for value in column] for column, scale in zip(columns, scales, strict=True)]
    # The normal equations. The ridge keeps them well conditioned.
    products = [[_dot(one, other) for other in scaled] for one in scaled]
    for index, row in enumerate(products):
        row[index] += _RIDGE**2
    sums = [sum(column) for column in scaled]

    def fit(is_used: Sequence[bool]) -> tuple[float, list[float]]:
        """Returns the squared error, less a constant, and the weights of the best fit with these columns."""
        used = list(compress(range(len(columns)), is_used))
        equations = [[*compress(products[index], is_used), sums[index]] for index in used]
        weights = [0.0] * len(columns)
        for index, weight in zip(used, _solve(equations), strict=True):
            weights[index] = max(0.0, weight)
        error = sum(weights[index] * (_dot(products[index], weights) - 2 * sums[index]) for index in used)
        return error, weights

    # There are few enough columns to try leaving out every set of them. The first always stays.
    choices = product((True, False), repeat=len(columns) - 1)
    _, best = min(fit((True, *is_used)) for is_used in choices)
    return [weight / scale for weight, scale in zip(best, scales, strict=True)]


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return math.fsum(map(mul, one, other))


def _solve(equations: list[list[float]]) -> list[float]:
    """Solves positive definite equations by elimination. Each row ends with its right-hand side."""
    if not equations:
        return []
    (pivot, *first), *others = equations
    reduced = [
        [value - lead / pivot * above for value, above in zip(rest, first, strict=True)]
        for lead, *rest in others
    ]
    later = _solve(reduced)
    return [(first[-1] - _dot(first[:-1], later)) / pivot, *later]
