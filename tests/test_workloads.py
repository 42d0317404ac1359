import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tuner.app.runs import load_workload
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.workload import Load, Request, Workload
from edge_tuner.workloads.mooncake import read_mooncake
from edge_tuner.workloads.prompts import PromptWriter, common_words
from edge_tuner.workloads.reshape import fit_to_context
from edge_tuner.workloads.schedule import Schedule
from tests.support.builders import write_trace

ROWS = [(3000, 900, 100, [0, 2]), (1000, 600, 10, [0, 1]), (5000, 20, 4)]


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "t.jsonl", ROWS)


def times(workload):
    return [request.arrival_s for request in workload.requests]


def test_a_trace_is_sorted_and_starts_at_zero(trace):
    assert read_mooncake(trace).requests == (
        Request(0, 600, 10, (0, 1)),
        Request(2, 900, 100, (0, 2)),
        Request(4, 20, 4),
    )


def test_the_real_sample_reads_whole(shared):
    workload = read_mooncake(shared / "data/workloads/mooncake_conversation_first2000.jsonl")
    assert len(workload.requests) == 2000
    assert round(len(fit_to_context(workload, 2048, "drop").requests) / 2000, 2) == 0.18


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-16"),
        lambda text: f"\ufeff\n{text}\n \n".replace("\n", "\r\n").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(trace, resave):
    clean = read_mooncake(trace)
    trace.write_bytes(resave(trace.read_text()))
    assert read_mooncake(trace) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"timestamp": 1, "input_le', "not a whole JSON object"),
        ('{"timestamp": 1, "input_length": 5}', "missing required field output_length"),
        ('{"timestamp": 1, "input_length": -5, "output_length": 1}', "input_length: expected int >= 0"),
        ('{"timestamp": "nan", "input_length": 5, "output_length": 1}', "timestamp"),
        ("[]", "Expected object"),
    ],
)
def test_a_broken_row_is_named_by_its_line(trace, line, message):
    trace.write_text(trace.read_text() + line)
    with pytest.raises(BadInputError, match=rf"t\.jsonl, line 4: .*{message}"):
        read_mooncake(trace)


def test_reshaping_says_what_it_did(trace):
    workload = load_workload(Load(source=str(trace), max_requests=2, speed=4, length_scale=0.1))
    assert workload.requests == (Request(0, 60, 1, (0, 1)), Request(0.5, 90, 10, (0, 2)))
    assert (workload.block_tokens, workload.changes) == (51, ("the first 2 of 3 taken", "all lengths × 0.1"))
    assert fit_to_context(workload, 80, "scale").changes[-1] == "1 scaled down to fit 80 tokens"


def test_a_trace_takes_a_mean_rate_and_a_duration(trace):
    assert times(load_workload(Load(source=str(trace), trace_rate=10, duration_s=0.15))) == [0, 0.1]


def test_synthetic_arrivals_follow_the_rate_and_the_seed():
    assert times(load_workload(Load(requests=0, duration_s=1, rate=4, arrival="constant"))) == [
        0,
        0.25,
        0.5,
        0.75,
    ]
    first, again, other = (load_workload(Load(requests=2000, rate=10, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert first.duration_s == pytest.approx(200, rel=0.1)


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(2, 4096), st.sampled_from(["scale", "clip"]))
def test_a_shortened_request_fits_and_never_grows(prompt, reply, context, how):
    (request,) = fit_to_context(Workload(requests=(Request(0, prompt, reply),)), context, how).requests
    assert 1 <= request.input_tokens <= prompt
    assert 1 <= request.output_tokens <= reply
    assert request.input_tokens + request.output_tokens == min(context, prompt + reply)


def test_dropping_everything_is_an_error(trace):
    with pytest.raises(BadInputError, match="No request fits"):
        fit_to_context(read_mooncake(trace), 16, "drop")


@pytest.mark.parametrize("tokens", [1, 5, 16, 33, 20_000])
def test_a_prompt_has_its_stated_length(tokens):
    assert (
        len(PromptWriter(common_words(), "s", 16).write(0, Request(0, tokens, 1, (7, 8))).split()) == tokens
    )


def test_prompts_share_exactly_their_common_blocks_and_nothing_with_the_last_run():
    def words(salt, number, blocks):
        return PromptWriter(common_words(), salt, 16).write(number, Request(0, 48, 1, blocks)).split()

    def shared(first, second):
        return [one == other for one, other in zip(first, second, strict=True)].index(False)

    assert shared(words("a", 0, (1, 2, 3)), words("a", 1, (1, 2, 4))) == 32
    assert shared(words("a", 0, ()), words("a", 1, ())) == 0
    assert shared(words("a", 0, (1,)), words("b", 0, (1,))) == 0


THREE = Workload(requests=tuple(Request(second, 1, 1) for second in range(3)))


def test_a_late_trace_request_keeps_its_scheduled_arrival():
    schedule = Schedule(THREE, Load())
    assert [schedule.take(1.5) for _ in range(3)] == [(0, 0), (1, 1), None]
    assert schedule.wake_s == 2


def test_concurrency_sends_the_next_when_one_ends_until_the_duration():
    schedule = Schedule(THREE, Load(mode="concurrency", concurrency=1, duration_s=10))
    assert [schedule.take(0), schedule.take(5)] == [(0, 0), None]
    schedule.request_ended()
    assert schedule.take(6) == (1, 6)
    schedule.request_ended()
    assert (schedule.take(10), schedule.over(10)) == (None, True)


def test_a_schedule_ends_at_its_drain_deadline():
    schedule = Schedule(THREE, Load(drain_s=5))
    while schedule.take(2):
        pass
    assert (schedule.over(6.9), schedule.over(7)) == (False, True)


def test_a_rejected_place_waits_for_another_request_to_end():
    schedule = Schedule(THREE, Load(mode="concurrency", concurrency=2))
    schedule.take(0), schedule.take(0), schedule.request_ended(rejected=True)
    assert schedule.take(0) is None
    schedule.request_ended()
    assert schedule.take(1) == (2, 1)
