"""The rule tells a slower device from an unlucky one."""

import math

import pytest

from edge_tuner.results.verifying import rule
from edge_tuner.schema.project.project import Targets
from tests.support.noisy_device import TRAFFICS, share_failed
from tests.support.runs import record


def requests(*ttfbs_ms, **fields):
    """A TTFB of None is a request that failed."""
    return [
        record(0, (ms or 0) / 1000, 9, id=index, state="completed" if ms else "failed", **fields)
        for index, ms in enumerate(ttfbs_ms)
    ]


@pytest.mark.parametrize("traffic", [name for name in TRAFFICS if TRAFFICS[name].requests <= 30])
def test_an_identical_device_rarely_fails_and_one_twice_as_slow_always_does(traffic):
    assert share_failed(TRAFFICS[traffic], 1, range(100)) <= 0.03
    assert share_failed(TRAFFICS[traffic], 2, range(30)) == 1


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_count_is_beyond_chance_where_the_exact_binomial_says_so(share):
    for total in (5, 12, 30):
        for count in range(total + 1):
            hits = range(count, total + 1)
            chance = sum(math.comb(total, k) * share**k * (1 - share) ** (total - k) for k in hits)
            assert rule.is_beyond_chance(count, total, share) == (chance <= 0.05)


@pytest.mark.parametrize(("total", "least_missed"), [(1, 1), (3, 2), (12, 3), (30, 5), (2000, 117)])
def test_how_many_misses_of_the_targets_fail_a_device(total, least_missed):
    def falls_short(missed):
        return rule.check_targets(requests(*[501] * missed, *[499] * (total - missed)), Targets()).falls_short

    assert falls_short(least_missed)
    assert not falls_short(least_missed - 1)


def test_each_request_is_compared_with_the_same_one_of_the_run():
    measured = requests(100, 200, 400, 800, 1600, 3200)
    assert not rule.contrast("ttfb_ms", measured, reversed(measured)).falls_short
    found = rule.contrast("ttfb_ms", measured, requests(160, 320, 640, 1280, 2560, 5120))
    assert (found.is_slower, found.ratio) == (True, pytest.approx(1.6))


def test_a_device_that_slows_down_late_fails_though_its_median_is_right():
    found = rule.contrast("ttfb_ms", requests(*[100] * 30), requests(*[100] * 21, *[500] * 9))
    assert (found.is_slower, found.stragglers) == (False, 9)
    assert not rule.contrast("ttfb_ms", requests(*[100] * 30), requests(*[100] * 28, 900, 900)).falls_short


def test_the_network_and_a_late_sending_are_taken_off_but_leave_no_negative_wait():
    adjusted = rule.without_network(requests(100, 20, late_s=0.005), 40)
    assert [one.ttfb_ms for one in adjusted] == [pytest.approx(55), 0]


def test_a_lost_request_fails_a_device_unless_the_run_lost_as_many():
    assert rule.loses_too_many(requests(None, *[9] * 29), requests(*[9] * 30))
    overloaded = requests(*[None] * 4, *[9] * 26)
    assert not rule.loses_too_many(requests(*[None] * 6, *[9] * 24), overloaded)
    assert rule.loses_too_many(requests(*[None] * 15, *[9] * 15), overloaded)
