"""The intervals hold the true figure about 95 times in 100, on data as lumpy as real losses are."""

import math
import random

import pytest

from edge_tuner.quality.intervals import divergence_interval, error_change_interval, error_rate_interval

TRIALS = 1000


def coverage(interval_of, truth):
    generator = random.Random(1)
    intervals = (interval_of(generator) for _ in range(TRIALS))
    return sum(low <= truth <= high for low, high in intervals) / TRIALS


@pytest.mark.parametrize(("chunks", "likeness", "least"), [(3, 0, 0.93), (32, 0, 0.93), (32, 0.5, 0.9)])
def test_that_of_a_divergence_allows_for_skew_and_for_chunks_that_are_alike(chunks, likeness, least):
    spread = 0.5

    def interval_of(generator):
        level = generator.gauss(0, 1)
        means = []
        for _ in range(chunks):
            level = likeness * level + math.sqrt(1 - likeness**2) * generator.gauss(0, 1)
            means.append(0.05 * math.exp(spread * level - spread**2 / 2))
        return divergence_interval(means)

    assert least <= coverage(interval_of, 0.05) <= 0.98


@pytest.mark.parametrize("recordings", [10, 50])
def test_that_of_an_error_rate_allows_for_recordings_that_go_wrong_as_a_whole(recordings):
    def interval_of(generator):
        chances = [0.3 if generator.random() < 0.2 else 0.025 for _ in range(recordings)]
        errors = [sum(generator.random() < chance for _ in range(9)) for chance in chances]
        return error_rate_interval(errors, [9] * recordings)

    assert 0.92 <= coverage(interval_of, 0.08) <= 0.99


def test_no_error_and_no_change_are_not_taken_for_certain():
    assert error_rate_interval([0, 0, 0], [10, 10, 10]) == (0, 0.1)
    assert error_change_interval([0, 0, 0], [10, 10, 10]) == (-0.1, 0.1)


def test_a_file_against_itself_has_no_negative_divergence():
    assert divergence_interval([0, 0, 0]) == (0, 0)
    low, high = divergence_interval([-1e-5, 0, 0])
    assert low == 0 < high < 1e-4
