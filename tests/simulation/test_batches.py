import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tuner.kinds.vllm.scheduler import PagedBatches
from edge_tuner.scheduling.job import Job
from edge_tuner.scheduling.slots import SlotBatches


def scheduler_with(*jobs, blocks=100, max_running=4, batch_tokens=64):
    scheduler = PagedBatches(
        blocks=blocks, block_tokens=4, max_running=max_running, batch_tokens=batch_tokens
    )
    for job in jobs:
        scheduler.add(job)
    return scheduler


def drain(scheduler):
    """Runs it until it is idle, and returns the tokens of each step."""
    steps = []
    while step := scheduler.schedule():
        steps.append(list(step.values()))
        scheduler.complete(step)
    return steps


def test_running_requests_are_served_before_a_long_prompt_is_chunked():
    assert drain(scheduler_with(Job(4, 3), Job(20, 1), batch_tokens=10)) == [[4, 6], [1, 9], [1, 5]]


def test_a_request_waits_for_a_place():
    assert drain(scheduler_with(Job(4, 2), Job(8, 1), max_running=1)) == [[4], [1], [8]]


def test_a_shared_prefix_is_computed_once():
    scheduler = scheduler_with(Job(10, 1, "ab"), Job(14, 1, "abc"), max_running=1)
    assert (drain(scheduler), scheduler.prefix_hit_tokens) == ([[10], [6]], 8)


def test_the_least_recently_used_prefix_is_evicted():
    jobs = (Job(5, 1, key) for key in "abacab")
    assert drain(scheduler_with(*jobs, blocks=3, max_running=1)) == [[5], [5], [1], [5], [1], [5]]


def test_the_newest_request_is_preempted_and_recomputed():
    scheduler = scheduler_with(Job(4, 6), Job(4, 6), blocks=4)
    assert drain(scheduler) == [[4, 4], [1, 1], [1, 1], [1, 1], [1, 1], [1], [9]]
    assert scheduler.preemptions == 1


def test_a_request_that_could_never_fit_is_refused():
    with pytest.raises(ValueError, match="whole KV cache"):
        scheduler_with(Job(8, 2), blocks=2)


@given(
    st.lists(
        st.tuples(st.integers(1, 20), st.integers(1, 12), st.integers(0, 2), st.integers(0, 60)), max_size=10
    ),
    st.integers(8, 20),
    st.integers(1, 30),
)
def test_every_job_ends_within_the_budgets_and_gives_its_blocks_back(sizes, blocks, batch_tokens):
    jobs = {
        Job(prompt, reply, [(family, n) for n in range(prompt // 4)]): abort_at
        for prompt, reply, family, abort_at in sizes
    }
    scheduler = scheduler_with(*jobs, blocks=blocks, batch_tokens=batch_tokens)
    aborted = set()
    number = 0
    while step := scheduler.schedule():
        assert sum(step.values()) <= batch_tokens
        assert 0 < scheduler.kv_usage <= 1
        number += 1
        for job in (job for job, abort_at in jobs.items() if abort_at == number):
            scheduler.abort(job)
            aborted.add(job)
        scheduler.complete(step)
    assert all(job.generated == job.output_tokens for job in jobs.keys() - aborted)
    assert scheduler.kv_usage == 0


def slots_with(*jobs, cache_tokens=0, max_running=1):
    batches = SlotBatches(cache_tokens=cache_tokens, block_tokens=4, max_running=max_running, batch_tokens=64)
    for job in jobs:
        batches.add(job)
    return batches


def test_a_slot_keeps_only_its_last_prompt():
    assert drain(slots_with(*(Job(5, 1, key) for key in "aaba"))) == [[5], [1], [5], [5]]


@pytest.mark.parametrize(("cache_tokens", "last"), [(4, 5), (10, 1)])
def test_a_prompt_that_lost_its_slot_is_found_in_a_cache_that_holds_it(cache_tokens, last):
    assert drain(slots_with(*(Job(5, 1, key) for key in "aba"), cache_tokens=cache_tokens))[-1] == [last]


def passes_of_next_step(batches):
    return [list(one_pass.values()) for one_pass in batches.passes(batches.schedule())]


def test_prompts_share_a_pass_only_for_as_long_as_both_last():
    batches = slots_with(*(Job(tokens, 1, template_tokens=24) for tokens in (20, 30)), max_running=2)
    assert passes_of_next_step(batches) == [[20, 20], [10]]


def test_a_gap_among_the_busy_slots_costs_a_further_pass():
    batches = slots_with(*(Job(1, outputs, template_tokens=24) for outputs in (5, 1, 5)), max_running=3)
    batches.complete(batches.schedule())
    assert passes_of_next_step(batches) == [[1], [1]]


def test_a_prompt_is_cut_into_passes_of_the_engines_size():
    batches = SlotBatches(cache_tokens=0, block_tokens=4, max_running=1, batch_tokens=2048, pass_tokens=512)
    batches.add(Job(560, 1))
    assert passes_of_next_step(batches) == [[512], [48]]
