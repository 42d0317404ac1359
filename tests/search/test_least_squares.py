import numpy as np
import pytest

from edge_tuner.search.calibration.least_squares import best_nonnegative_fit


def rows_that_add_up_to_one(weights):
    rows = np.random.default_rng(0).uniform(1, 2, (20, len(weights))) * [1, 100, 1e6]
    return rows / (rows @ weights)[:, None]


def test_weights_of_very_different_sizes_are_found():
    weights = [0.5, 3e-3, 2e-7]
    assert best_nonnegative_fit(rows_that_add_up_to_one(weights).T.tolist()) == pytest.approx(
        weights, rel=1e-3
    )


def test_a_column_that_would_weigh_less_than_nothing_is_left_out():
    rows = rows_that_add_up_to_one([0.5, -1e-3, 2e-7])
    first, last = np.linalg.lstsq(rows[:, [0, 2]], np.ones(len(rows)), rcond=None)[0]
    assert best_nonnegative_fit(rows.T.tolist()) == pytest.approx([first, 0, last], rel=1e-3)


def test_a_cost_that_no_timing_paid_is_zero():
    columns = [[27.0, 38.7, 63.8], [0, 0, 0], [27.0, 38.7, 0], [0, 0, 0], [3456.0, 204_979.0, 30_785.0]]
    assert best_nonnegative_fit(columns)[1::2] == [0, 0]
