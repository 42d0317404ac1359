"""The short runs of a calibration, and the timings that each one gives."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.search.calibration.old_fitting import Timing, decode_timing, prefill_timing
from edge_tuner.search.rig import Arrangement
from edge_tuner.tasks.table import TASKS

CONTEXT_TOKENS = 1280
SEQUENCES = 8

_SHORT_PROMPT = 64
_USUAL_PROMPT = 160
_LONG_PROMPT = 448
_LONGEST_PROMPT = 1024
_REPLY_TOKENS = 10
_SPOKEN_TOKENS = 12


class Probe(NamedTuple):
    """One short run of equal requests. `probes_for` lists them, and a calibration replays their loads."""

    prompt_tokens: int
    reply_tokens: int
    at_once: int  # on all engines together
    requests: int
    api: str = "auto"

    def on(self, arrangement: Arrangement) -> Arrangement:
        """Returns the arrangement under this probe's load.

        A transcriber hears the user's own workload, since being told its language halves the cost.
        """
        load = Load(input_tokens=self.prompt_tokens, output_tokens=self.reply_tokens, api=self.api)
        if TASKS[arrangement.plan.model.task].takes_audio:
            own = arrangement.project.workload
            load = replace(
                own, max_requests=self.requests, start_s=0.0, duration_s=0.0, warmup=0, speed=1000.0
            )
        return arrangement.with_load(
            replace(load, mode="concurrency", concurrency=self.at_once, requests=self.requests)
        )


ALONE = Probe(_USUAL_PROMPT, _REPLY_TOKENS, at_once=1, requests=2)
SIDE_BY_SIDE = Probe(_USUAL_PROMPT, _REPLY_TOKENS, at_once=2, requests=4)
# For an engine that serves requests in turn. Both have the same sentences, one in each request.
SENTENCES_ALONE = Probe(1, 1, at_once=1, requests=4)
SENTENCES_SIDE_BY_SIDE = SENTENCES_ALONE._replace(at_once=2)


def steps_can_be_timed(plan: Plan) -> bool:
    """Returns whether a client can time single steps. That takes one stage, and replies of a set length."""
    return len(plan.model.stages) == 1 and TASKS[plan.model.task].forces_length


def serves_in_turn(plan: Plan) -> bool:
    """Returns whether a request is the engine's only unit of work, so that timing requests tells all."""
    return KINDS[plan.kind].request_work(plan) is not None


def probes_for(plan: Plan) -> list[Probe]:
    """Returns the probes of a plan. The most useful come first, since a slow device skips the last."""
    stage = plan.first_stage
    engines = len(plan.engines)
    if serves_in_turn(plan):
        return [SENTENCES_ALONE, SENTENCES_SIDE_BY_SIDE] if engines > 1 else [SENTENCES_ALONE]
    if not steps_can_be_timed(plan):
        user_counts = sorted({1, stage.max_num_seqs})
        return [Probe(_SPOKEN_TOKENS, 1, at_once=users, requests=2 * users) for users in user_counts]
    probes = [ALONE]
    if engines > 1:
        probes.append(SIDE_BY_SIDE)
    probes += [
        Probe(_SHORT_PROMPT, _REPLY_TOKENS, at_once=1, requests=2),
        Probe(4, 2, at_once=1, requests=4, api="completions"),  # no chat prompt is this short
        Probe(_LONG_PROMPT, _REPLY_TOKENS, at_once=1, requests=1),
    ]
    batch_sizes = {min(size, stage.max_num_seqs) for size in (2, 4, SEQUENCES)} - {1}
    for size in sorted(batch_sizes):
        probes.append(
            Probe(_SHORT_PROMPT, _REPLY_TOKENS + 4, at_once=size * engines, requests=size * engines)
        )
    probes.append(Probe(_LONGEST_PROMPT, _REPLY_TOKENS, at_once=1, requests=1))
    return [probe for probe in probes if probe.prompt_tokens + probe.reply_tokens <= stage.max_model_len]


def timings_of(
    probe: Probe, rounds: Sequence[Sequence[RequestRecord]], engines: int, contention: float, tile_tokens: int
) -> Iterator[Timing]:
    """Gives a probe's timings: medians over its rounds, corrected to an engine with no busy neighbour."""
    context_tokens = probe.prompt_tokens + probe.reply_tokens / 2
    if probe.at_once == 1:
        records = [record for one_round in rounds for record in one_round]
        computed = median(max(1, record.input_tokens - (record.cached_tokens or 0)) for record in records)
        cached = median(record.cached_tokens or 0 for record in records)
        ttfb_s = median(record.ttfb_ms or 0 for record in records) / 1000
        yield prefill_timing(round(computed), round(cached), tile_tokens, ttfb_s)
        if probe.reply_tokens >= _REPLY_TOKENS and (tpot_s := _median_tpot_s(records)):
            yield decode_timing(1, context_tokens, tpot_s)
    elif probe != SIDE_BY_SIDE:
        # The last one to begin shares no step with a prompt.
        last_to_begin = [
            max(one_round, key=lambda record: record.first_output_s or 0) for one_round in rounds
        ]
        if tpot_s := _median_tpot_s(last_to_begin):
            slowdown = 1 + contention * (engines - 1)
            yield decode_timing(probe.at_once // engines, context_tokens, tpot_s / slowdown)


def _median_tpot_s(records: Sequence[RequestRecord]) -> float:
    return median(record.tpot_ms or 0 for record in records) / 1000
