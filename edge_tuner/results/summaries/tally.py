"""Sums up a run as its records come, keeping a few numbers of each. docs/replay.md defines the figures."""

import math
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from edge_tuner.results.summaries import conditions
from edge_tuner.results.summaries.lone_requests import LoneRequests
from edge_tuner.results.summaries.percentiles import counted_percentiles, percentiles
from edge_tuner.results.summaries.word_errors import WordErrors, word_errors
from edge_tuner.schema.project.project import REQUEST_TARGETS, Targets
from edge_tuner.schema.project.speech import CONTINUOUS_MS
from edge_tuner.schema.run.records import Counts, EngineSummary, Percentiles, RequestRecord, Sample, Summary
from edge_tuner.schema.units import count_of, format_ms

TIMINGS = ("ttfb_ms", "tpot_ms", "e2e_ms", "queued_ms", "rtf", "underrun_ms")
_MOST_CAUSES = 1000  # an engine's errors may all differ
# Lateness matters when it is above this, and above this share of the median TTFB.
_NOTABLE_LATENESS_MS = 5
_NOTABLE_LATENESS_SHARE = 0.05


def meets(record: RequestRecord, targets: Targets) -> bool:
    """A figure that a reply does not have, such as the TPOT of one token, passes its target."""
    for name in REQUEST_TARGETS:
        if (target := getattr(targets, name)) and (getattr(record, name) or 0) > target:
            return False
    return record.state == "completed"


@dataclass(slots=True)
class _Totals:
    output_tokens: int = 0
    cached_tokens: int = 0
    cacheable_tokens: int = 0  # in the prompts of which the engine said how much was cached
    short_reply_tokens: int = 0
    short_reply_asked_tokens: int = 0
    # The rest count requests.
    within_targets: int = 0
    moved: int = 0
    estimated_replies: int = 0
    short_replies: int = 0
    long_replies: int = 0
    cut_prompts: int = 0
    prompts_of_other_length: int = 0


class Tally:
    """Adds up the requests that have ended, except warm-up requests.

    A run, a prediction, the window's live view and a reopened run each feed one, and ask it for a summary.
    """

    noun = "request"

    def __init__(self, engines: int, targets: Targets) -> None:
        self.samples: list[Sample] = []
        self.causes: Counter[tuple[str, str]] = Counter()
        self._targets = targets
        self._values = {name: array("d") for name in (*TIMINGS, "late_ms")}
        self._gaps_us: Counter[int] = Counter()
        self._states: Counter[str] = Counter()
        self._totals = _Totals()
        self._completed = [0] * engines
        self._peak_inflight = [0] * engines
        self._first_s = math.inf
        self._last_s = 0.0
        self._longest_prompt = 0
        self._first_move = ""
        self._audio_s = 0.0
        self._lone_requests = LoneRequests()
        self._transcripts: list[tuple[str, str]] = []  # each after its reference

    def add_sample(self, sample: Sample) -> None:
        self.samples.append(sample)

    def cover(self, others: Iterable["Tally"]) -> None:
        """Lengthens its duration to take in theirs. A run of services side by side has no records."""
        for other in others:
            self._first_s = min(self._first_s, other._first_s)
            self._last_s = max(self._last_s, other._last_s)

    def add_record(self, record: RequestRecord) -> None:
        self._lone_requests.add(record)
        if record.warmup or record.ended_s is None:
            return
        self._states[record.state] += 1
        self._first_s = min(self._first_s, record.arrival_s)
        self._last_s = max(self._last_s, record.ended_s)
        self._values["late_ms"].append(record.late_s * 1000)
        if record.engine is not None:
            self._peak_inflight[record.engine] = max(self._peak_inflight[record.engine], record.inflight)
        if record.moves:
            self._totals.moved += 1
            self._first_move = self._first_move or record.moves[0]
        if record.prompt_cut:
            self._totals.cut_prompts += 1
        if record.state == "completed":
            self._add_completed(record)
        elif len(self.causes) < _MOST_CAUSES or (record.state, record.error) in self.causes:
            self.causes[record.state, record.error] += 1

    def _add_completed(self, record: RequestRecord) -> None:
        for name in TIMINGS:
            if (value := getattr(record, name)) is not None:
                self._values[name].append(value)
        if record.gaps_us:
            self._gaps_us.update(record.gaps_us)
        self._completed[record.engine or 0] += 1
        self._longest_prompt = max(self._longest_prompt, record.input_tokens)
        self._audio_s += record.audio_s or 0
        if record.reference:
            self._transcripts.append((record.reference, record.transcript))
        totals = self._totals
        totals.output_tokens += record.output_tokens
        if meets(record, self._targets):
            totals.within_targets += 1
        if record.tokens_estimated:
            totals.estimated_replies += 1
        elif record.output_tokens < record.asked_tokens:
            totals.short_replies += 1
            totals.short_reply_tokens += record.output_tokens
            totals.short_reply_asked_tokens += record.asked_tokens
        elif 0 < record.asked_tokens < record.output_tokens:
            totals.long_replies += 1
        if not record.prompt_cut and record.engine_input_tokens not in (None, record.input_tokens):
            totals.prompts_of_other_length += 1
        if record.cached_tokens is not None:
            totals.cached_tokens += record.cached_tokens
            totals.cacheable_tokens += record.engine_input_tokens or record.input_tokens

    @property
    def counts(self) -> Counts:
        return Counts(total=self._states.total(), **self._states)

    def ordered(self, name: str) -> Sequence[float]:
        """Returns one of `TIMINGS` of the completed requests, sorted. They stay so, for the next sort."""
        self._values[name] = array("d", sorted(self._values[name]))
        return self._values[name]

    def word_errors(self) -> list[WordErrors]:
        """Scores each completed request that has a reference. Do not call it on the worker's loop."""
        return [word_errors(reference, transcript) for reference, transcript in self._transcripts]

    def headline(self) -> Summary:
        """Returns only the figures that are shown while a run goes on."""
        counts = self.counts
        totals = self._totals
        duration_s = max(0, self._last_s - self._first_s)
        per_second = 1 / duration_s if duration_s else 0
        underruns = self.ordered("underrun_ms")
        energy_j = conditions.energy_j(self.samples, self._first_s, self._last_s)
        scores = self.word_errors()
        reference_words = sum(score.words for score in scores)
        return Summary(
            requests=counts,
            duration_s=duration_s,
            longest_input_tokens=self._longest_prompt,
            output_tokens=totals.output_tokens,
            output_tokens_per_s=totals.output_tokens * per_second,
            one_user_tokens_per_s=self._lone_requests.tokens_per_s(),
            requests_per_s=counts.completed * per_second,
            goodput_per_s=totals.within_targets * per_second,
            attainment=totals.within_targets / counts.total if counts.total else None,
            ttfb_ms=percentiles(self.ordered("ttfb_ms")),
            tpot_ms=percentiles(self.ordered("tpot_ms")),
            rtf=percentiles(self.ordered("rtf")),
            underrun_ms=percentiles(underruns),
            audio_s=self._audio_s or None,
            continuous=bisect_right(underruns, CONTINUOUS_MS) / len(underruns) if underruns else None,
            wer=sum(score.errors for score in scores) / reference_words if reference_words else None,
            reference_words=reference_words,
            energy_j=energy_j,
            joules_per_token=energy_j / totals.output_tokens if energy_j and totals.output_tokens else None,
            joules_per_audio_s=energy_j / self._audio_s if energy_j and self._audio_s else None,
            power_source=self.samples[-1].sensors.power_source if energy_j else "",
            cut_prompts=totals.cut_prompts,
            throttled=any(sample.sensors.throttled for sample in self.samples),
            peak_memory_bytes=max(
                filter(None, (sample.pool_used_bytes for sample in self.samples)), default=None
            ),
        )

    def summary(self, notes: Sequence[str] = ()) -> Summary:
        headline = self.headline()
        samples = self.samples
        spreads = {name: percentiles(self.ordered(name)) for name in ("e2e_ms", "queued_ms", "late_ms")}
        hits, queries, preemptions = (
            conditions.rise(samples, name, self._first_s)
            for name in ("prefix_hits", "prefix_queries", "preemptions")
        )
        if not queries:
            hits = self._totals.cached_tokens
            queries = self._totals.cacheable_tokens
        memory = list(conditions.memory_warnings(samples, preemptions))
        other_load = samples[-1].other_load if samples else None
        busy = list(conditions.busy_warnings(other_load))
        replayer = [
            *_lateness_warning(spreads["late_ms"], headline.ttfb_ms),
            *conditions.replayer_warnings(samples),
        ]
        return replace(
            headline,
            **spreads,
            itl_ms=counted_percentiles(self._gaps_us, 1e-3),
            prefix_hit_share=(hits or 0) / queries if queries else None,
            preemptions=None if preemptions is None else round(preemptions),
            peak_queue=max((sample.queue.peak for sample in samples), default=0),
            short_of_memory=bool(memory),
            replayer_limited=bool(replayer),
            busy_machine=bool(busy),
            other_load=other_load,
            engines=tuple(
                EngineSummary(
                    completed=completed,
                    peak_inflight=peak,
                    peak_memory_bytes=conditions.peak_bytes(samples, engine),
                )
                for engine, (completed, peak) in enumerate(
                    zip(self._completed, self._peak_inflight, strict=True)
                )
            ),
            warnings=(
                *notes,
                *self._warnings(),
                *conditions.throttle_warnings(samples),
                *busy,
                *memory,
                *replayer,
            ),
        )

    def _warnings(self) -> Iterator[str]:
        for (state, cause), count in self.causes.most_common(3):
            yield f"{count_of(count, self.noun)} {state}: {cause}"
        totals = self._totals
        if totals.moved:
            yield f"{count_of(totals.moved, 'request')} moved to another engine. {self._first_move}"
        if totals.cut_prompts:
            yield (
                f"For {count_of(totals.cut_prompts, 'request')}, the engine cut the prompt, and so did less "
                "work than was asked for. Give it a longer context, or shorten the prompts."
            )
        if other_length := totals.short_replies + totals.long_replies:
            warning = (
                f"For {count_of(other_length, 'request')}, "
                "the engine's reply was not of the length asked for."
            )
            if totals.short_replies:
                warning += (
                    f" It was shorter in {totals.short_replies:,} of them, with "
                    f"{totals.short_reply_tokens:,} of {totals.short_reply_asked_tokens:,} tokens in all, "
                    "so the load was lighter than planned."
                )
            yield warning
        if totals.prompts_of_other_length:
            yield (
                f"For {count_of(totals.prompts_of_other_length, 'request')}, the prompt was not of the "
                "length asked for. None can be shorter than its chat template."
            )
        if totals.estimated_replies:
            yield (
                f"For {count_of(totals.estimated_replies, 'request')}, the engine gave no token count, "
                "so TPOT and throughput rest on an estimate."
            )


def _lateness_warning(lateness: Percentiles, ttfb: Percentiles) -> Iterator[str]:
    if (lateness.p99 or 0) > max(_NOTABLE_LATENESS_MS, _NOTABLE_LATENESS_SHARE * (ttfb.p50 or 0)):
        yield f"The replayer sent 1% of requests {format_ms(lateness.p99)} or more late. TTFB includes that."
