from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from edge_tuner.routing.ledger import RECENT_KEPT
from edge_tuner.routing.router import Router
from edge_tuner.schema.project import Routing
from edge_tuner.schema.records import RequestRecord


def make(engines=2, **routing):
    history = []
    return Router(engines, Routing(**routing), history.append), history


def submit(router, number, now=0):
    record = RequestRecord(id=number, state="queued", arrival_s=now, input_tokens=1, asked_tokens=1)
    return [sent.engine for sent in router.submit(record, now)]


def test_ties_rotate_under_a_light_load():
    router, _ = make(3)
    picks = []
    for number in range(6):
        picks += submit(router, number)
        router.finish(number, "completed", 0)
    assert picks == [0, 1, 2, 0, 1, 2]


def test_least_inflight_avoids_the_busy_engine_and_round_robin_does_not():
    def third_pick(policy):
        router, _ = make(policy=policy)
        submit(router, 0), submit(router, 1), router.finish(1, "completed", 0)
        return submit(router, 2)

    assert (third_pick("least_inflight"), third_pick("round_robin")) == ([1], [0])


def test_a_waiter_gets_whichever_engine_frees_first():
    router, history = make(max_inflight_per_engine=1)
    assert [submit(router, number) for number in range(3)] == [[0], [1], []]
    (sent,) = router.finish(1, "completed", 0.25)
    router.ledger.first_output(2, 0.5)
    assert (sent.id, sent.engine, sent.queued_ms, history[-1].ttfb_ms) == (2, 1, 250, 500)


def test_the_queue_is_bounded_in_length_and_in_time():
    router, history = make(1, max_inflight_per_engine=1, queue_size=1, queue_deadline_s=5)
    for number in range(3):
        submit(router, number)
    assert (history[-1].id, history[-1].error, router.wake_s) == (2, "The queue was full.", 5)
    router.advance(5)
    assert (history[-1].id, history[-1].state) == (1, "rejected")


def test_a_removed_engine_gets_nothing():
    router, history = make()
    router.remove_engine(0)
    assert submit(router, 0) + submit(router, 1) == [1, 1]
    router.remove_engine(1)
    assert (submit(router, 2), history[-1].state) == ([], "rejected")


def test_the_ledger_does_not_grow():
    router, _ = make()
    for number in range(2 * RECENT_KEPT):
        submit(router, number), router.finish(number, "completed", 0)
    assert (len(router.ledger.active), len(router.ledger.recent)) == (0, RECENT_KEPT)


@given(
    st.sampled_from(["least_inflight", "round_robin"]),
    st.integers(0, 3),
    st.integers(0, 3),
    st.lists(
        st.tuples(
            st.sampled_from(["submit"] * 4 + ["output", "completed", "failed", "cancelled", "wait", "lose"]),
            st.integers(0, 20),
        )
    ),
)
def test_every_request_ends_exactly_once_and_no_limit_is_passed(policy, limit, queue_size, steps):
    router, history = make(
        3, policy=policy, max_inflight_per_engine=limit, queue_size=queue_size, queue_deadline_s=9
    )
    submitted = now = 0
    for action, number in steps:
        if action == "submit":
            submit(router, submitted, now)
            submitted += 1
        elif action == "output":
            router.ledger.first_output(number, now)
        elif action == "wait":
            router.advance(now := now + number)
        elif action == "lose":
            router.remove_engine(number)
        else:
            router.finish(number, action, now)
        assert not limit or max(router.ledger.inflight) <= limit
        assert sum(record.state == "queued" for record in router.ledger.active.values()) <= queue_size
    router.cancel_all(now, "")
    assert Counter(record.id for record in history if record.ended_s is not None) == Counter(range(submitted))
    assert router.ledger.inflight == [0, 0, 0]


def test_an_engine_that_fails_at_once_does_not_attract_the_traffic_and_can_return():
    router, _ = make()
    picks = []
    for number in range(20):
        picks += submit(router, number)
        if picks[-1] == 0:
            router.finish(number, "failed", 0)
    assert picks.count(0) == 3
    assert submit(router, 20, now=1) + submit(router, 21, now=1) == [0, 1]
    router.finish(20, "completed", 1)
    assert submit(router, 22, now=1) + submit(router, 23, now=1) == [0, 0]
