"""The figures that set-ups are ranked by. A request that did not complete counts as infinitely slow."""

import math
from collections.abc import Callable
from typing import NamedTuple

from edge_tuner.results.measures import MEASURES, VOICE_TO_VOICE
from edge_tuner.results.stored import StoredRun
from edge_tuner.results.summaries.percentiles import percentile
from edge_tuner.schema.run.records import PIPELINE
from edge_tuner.schema.units import bytes_formatter, format_bytes, format_ms, ms_formatter

# The formats that choose a unit for each value, and what chooses one unit for several in their place.
_IN_ONE_UNIT: dict[object, Callable[[list[float]], Callable[[float], str]]] = {
    format_ms: ms_formatter,
    format_bytes: bytes_formatter,
}


class Figure(NamedTuple):
    """One row of a comparison. `read` gives None for a run that it does not apply to."""

    label: str
    read: Callable[[StoredRun], float | None]
    format: Callable[[float], str]
    lower_is_better: bool = True
    is_a_share: bool = False
    is_in_tokens: bool = False  # so that only JSON has it for a task which does not count tokens

    def in_unit_of(self, *values: float) -> "Figure":
        """Returns the figure with one unit, which suits these values, for all that it shows."""
        formatter = _IN_ONE_UNIT.get(self.format)
        return self._replace(format=formatter(list(values))) if formatter else self

    def show(self, value: float) -> str:
        return "∞" if math.isinf(value) else self.format(value)

    def show_change(self, change: float) -> str:
        return f"{'−' if change < 0 else '+'}{self.show(abs(change))}"


def lost(run: StoredRun) -> int:
    return run.summary.requests.total - run.summary.requests.completed


def _ranked(name: str, percent: int) -> Callable[[StoredRun], float | None]:
    def read(run: StoredRun) -> float | None:
        if name not in MEASURES[run.info.task].timings:
            return None
        values = run.tally.ordered(name)
        return percentile(values, percent, lost=lost(run)) if values or lost(run) else None

    return read


FIGURES = {
    "voice_to_voice_p50_ms": Figure("Voice to voice p50", _ranked(VOICE_TO_VOICE, 50), format_ms),
    "voice_to_voice_p95_ms": Figure("Voice to voice p95", _ranked(VOICE_TO_VOICE, 95), format_ms),
    "rtf_p50": Figure("RTF p50", _ranked("rtf", 50), "{:.2f}".format),
    "rtf_p95": Figure("RTF p95", _ranked("rtf", 95), "{:.2f}".format),
    "underrun_p95_ms": Figure("Underrun p95", _ranked("underrun_ms", 95), format_ms),
    "ttfb_p50_ms": Figure("TTFB p50", _ranked("ttfb_ms", 50), format_ms),
    "ttfb_p95_ms": Figure("TTFB p95", _ranked("ttfb_ms", 95), format_ms),
    "tpot_p50_ms": Figure("TPOT p50", _ranked("tpot_ms", 50), format_ms),
    "e2e_p95_ms": Figure("Total time p95", _ranked("e2e_ms", 95), format_ms),
    "output_tokens_per_s": Figure(
        "Throughput",
        lambda run: None if run.services else run.summary.output_tokens_per_s,
        "{:,.1f} tok/s".format,
        lower_is_better=False,
        is_in_tokens=True,
    ),
    "requests_per_s": Figure(
        "Throughput",
        lambda run: None if MEASURES[run.info.task].counts_tokens else run.summary.requests_per_s,
        "{:,.2f} requests/s".format,
        lower_is_better=False,
    ),
    "wer": Figure("Word error rate", lambda run: run.summary.wer, "{:.1%}".format, is_a_share=True),
    "attainment": Figure(
        "Within target",
        lambda run: run.summary.attainment,
        "{:.1%}".format,
        lower_is_better=False,
        is_a_share=True,
    ),
    "lost": Figure(
        "Not completed", lambda run: lost(run) / run.summary.requests.total, "{:.1%}".format, is_a_share=True
    ),
    "joules_per_token": Figure(
        "Energy", lambda run: run.summary.joules_per_token, "{:.3g} J/tok".format, is_in_tokens=True
    ),
    "joules_per_audio_s": Figure(
        "Energy", lambda run: run.summary.joules_per_audio_s, "{:.3g} J/s of audio".format
    ),
    "peak_memory_bytes": Figure("Memory", lambda run: run.summary.peak_memory_bytes, format_bytes),
}


def figure_keys(run: StoredRun) -> list[str]:
    """Returns the keys of all figures, and of a few for each service, such as llm.ttfb_p50_ms."""
    keys = ["ttfb_p50_ms"] if run.info.task == PIPELINE else ["ttfb_p50_ms", "ttfb_p95_ms", "rtf_p95"]
    return [*FIGURES, *(f"{service}.{key}" for service in run.services for key in keys)]


def figure_of(key: str) -> Figure:
    service, _, own_key = key.rpartition(".")
    figure = FIGURES[own_key]
    if not service:
        return figure

    def read(run: StoredRun) -> float | None:
        own = run.services.get(service)
        return figure.read(own) if own and own.summary.requests.total else None

    return figure._replace(label=f"{service}: {figure.label}", read=read)


def p95_key(timing: str) -> str:
    """Returns the key in `FIGURES` of a timing's 95th percentile."""
    return f"{timing.removesuffix('_ms')}_p95_ms" if timing.endswith("_ms") else f"{timing}_p95"


# The distributions that can be overlaid, with the title of each one's axis.
DISTRIBUTIONS = {
    VOICE_TO_VOICE: "Voice to voice (ms)",
    "ttfb_ms": "TTFB (ms)",
    "e2e_ms": "Total time (ms)",
    "tpot_ms": "TPOT (ms)",
    "rtf": "RTF",
    "underrun_ms": "Underrun (ms)",
}
