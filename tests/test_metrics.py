import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from edge_tuner.results.metrics import percentiles, summarize
from edge_tuner.results.series import Series
from edge_tuner.schema.project import Targets
from edge_tuner.schema.records import RequestRecord


def record(arrival_s, first_s, end_s, engine=0, tokens=11, **fields):
    whole = RequestRecord(
        id=0,
        state="completed",
        arrival_s=arrival_s,
        input_tokens=8,
        asked_tokens=tokens,
        engine=engine,
        dispatched_s=arrival_s,
        first_output_s=first_s,
        last_output_s=end_s,
        ended_s=end_s,
        output_tokens=tokens,
    )
    return replace(whole, **fields)


@given(st.lists(st.floats(0, 1e6), min_size=1))
def test_percentiles_are_numpys(values):
    assert astuple(percentiles(values)) == pytest.approx(np.percentile(values, [50, 95, 99]), abs=1e-3)


def test_a_summary_counts_failures_against_the_target_and_leaves_out_warm_up():
    records = [
        record(0, 9, 9.5, warmup=True),
        record(10, 10.1, 11.1),
        record(10.5, 11.2, 12, engine=1, tokens=1),
        record(11, None, 11.5, state="failed", error="broken"),
        record(11.1, None, 14, state="rejected", engine=None, dispatched_s=None),
    ]
    summary = summarize(records, [], 2, Targets(ttfb_ms=500, tpot_ms=150))
    assert astuple(summary.requests) == (4, 2, 1, 1, 0)
    assert (summary.ttfb_ms.p50, summary.tpot_ms.p50) == (400, 100)
    assert (summary.attainment, summary.goodput_per_s, summary.output_tokens_per_s) == (0.25, 0.25, 3)
    assert [(engine.completed, engine.peak_inflight) for engine in summary.engines] == [(1, 2), (1, 1)]
    assert "1 request failed: broken" in summary.warnings


def test_a_slot_that_is_handed_on_is_not_counted_twice():
    assert summarize([record(0, 0.5, 1), record(1, 1.5, 2)], [], 1, Targets()).engines[0].peak_inflight == 1


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"late_s": 0.05}, "50 ms or more late"),
        ({"asked_tokens": 99}, "reply was not"),
        ({"engine_input_tokens": 9}, "prompt was not"),
    ],
)
def test_what_makes_a_figure_doubtful_is_reported(change, warning):
    assert summarize([record(0, 0.1, 1)], [], 1, Targets()).warnings == ()
    assert warning in summarize([record(0, 0.1, 1, **change)], [], 1, Targets()).warnings[0]


def test_the_curves_follow_each_event_and_include_open_requests():
    series = Series()
    series.update([record(1, 1.1, 3), record(0, 0.2, 9, engine=1)], [record(2, 2.3, None, state="streaming")])
    inflight = series.inflight(0, now_s=5)
    assert list(zip(*inflight, strict=True)) == [
        (0, 0),
        (1, 0),
        (1, 1),
        (2, 1),
        (2, 2),
        (3, 2),
        (3, 1),
        (5, 1),
    ]
    assert series.ttfb(0).y == pytest.approx([100, 300])


def test_the_rolling_p95_forgets_an_old_spike():
    series = Series()
    series.update(
        [record(second, second + (5 if second < 5 else 0.1), second + 6) for second in range(60)], []
    )
    assert series.rolling_p95().y[[4, -1]] == pytest.approx([5000, 100])
