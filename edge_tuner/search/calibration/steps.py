"""Recovers an engine's steps from what its clients saw.

The engine's simulated scheduler is given the real requests, and says what each step held. The real times of
the outputs say when each step ended.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from edge_tuner.kinds.table import KINDS
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.search.calibration.terms import Terms, added, paid_by

_SAME_STEP_S = 0.012  # outputs of one step reach their clients within this
_MOST_STEPS = 2000


class Stretch(NamedTuple):
    """One or more steps in a row, between two moments that a client saw."""

    began_s: float
    ended_s: float
    paid: Terms
    prompt_tokens: int  # that were computed in it
    width: int  # the jobs in its last step


class _SeenJob(NamedTuple):
    """A real request as a job, with the times of its outputs."""

    job: Job
    sent_s: float
    output_s: dict[int, float]  # by the token's number, from 1. A chunk of several tokens hides their times

    @property
    def next_output_s(self) -> float:
        return self.output_s.get(self.job.generated + 1, math.inf)


def stretches_of(
    engine: SimulatedEngine, records: Sequence[RequestRecord], template_tokens: int, until_s: float
) -> Iterator[Stretch]:
    """Gives one engine's work on these completed requests, up to a moment.

    `template_tokens` are taken to be cached wherever the engine does not say what was.
    """
    scheduler = KINDS[engine.kind].scheduler(engine, jump=False)
    coming = sorted((_seen(record, template_tokens) for record in records), key=lambda seen: seen.sent_s)
    present: dict[Job, _SeenJob] = {}
    began_s = now = -math.inf
    paid = Terms()
    prompt_tokens = 0
    for _ in range(_MOST_STEPS):
        if not (present or coming):
            return
        if not present:
            began_s = now = max(now, coming[0].sent_s)
            paid = Terms(request=1) if now - coming[0].sent_s < _SAME_STEP_S else Terms()
            prompt_tokens = 0
        for seen in _arrivals(engine, coming, list(present.values()), now):
            coming.remove(seen)
            present[seen.job] = seen
            scheduler.add(seen.job, now)
        if not (stride := scheduler.begin(0, now)):
            return
        paid = added(paid, paid_by(stride, engine.cost.tile_tokens))
        prompt_tokens += sum(tokens for job, tokens in stride.step.items() if not job.generated)
        answered = [present[job] for job in scheduler.end(0, stride, now)]
        for seen in answered:
            if seen.job.finished:
                del present[seen.job]
        ended_s = _end_of_step(answered)
        if ended_s is None or ended_s <= began_s:
            now += stride.first_s
            continue
        if ended_s > until_s:
            return
        yield Stretch(began_s, ended_s, paid, prompt_tokens, len(stride.step))
        began_s = now = ended_s
        paid = Terms()
        prompt_tokens = 0


def _seen(record: RequestRecord, template_tokens: int) -> _SeenJob:
    assert record.dispatched_s is not None
    assert record.first_output_s is not None
    whole_tokens = max(record.input_tokens, record.engine_input_tokens or 0)
    cached_tokens = template_tokens if record.cached_tokens is None else record.cached_tokens
    cached_tokens = min(cached_tokens, whole_tokens - 1)
    output_s = {record.output_tokens: record.last_output_s or record.ended_s or 0, 1: record.first_output_s}
    if len(record.gaps_us) == record.output_tokens - 1:
        gaps_s = (gap / 1e6 for gap in record.gaps_us)
        output_s = dict(enumerate(accumulate(gaps_s, initial=record.first_output_s), 1))
    job = Job(whole_tokens - cached_tokens, record.output_tokens, template_tokens=cached_tokens)
    return _SeenJob(job, record.dispatched_s, output_s)


def _arrivals(
    engine: SimulatedEngine, coming: Sequence[_SeenJob], present: Sequence[_SeenJob], now: float
) -> list[_SeenJob]:
    """Returns the requests that reached the engine in time for the step that begins now.

    One that was sent in time has still missed it if it would have fitted, and yet others were answered first.
    """
    sent = [seen for seen in coming if seen.sent_s <= now + (0 if present else _SAME_STEP_S)]
    if not sent:
        return []
    step_end_s = min(seen.next_output_s for seen in (*present, *sent))
    room_tokens = engine.batch_tokens - sum(seen.job.pending for seen in present)
    arrived = []
    for seen in sorted(sent, key=lambda seen: seen.next_output_s):
        if seen.next_output_s <= step_end_s + _SAME_STEP_S or seen.job.pending > room_tokens:
            arrived.append(seen)
            room_tokens -= seen.job.pending
    return arrived


def _end_of_step(answered: Sequence[_SeenJob]) -> float | None:
    """Returns when the last of a step's outputs was seen, or None if the time of none is known."""
    times = (seen.output_s.get(seen.job.generated) for seen in answered)
    return max((moment for moment in times if moment is not None), default=None)
