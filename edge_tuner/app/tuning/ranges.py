"""A prediction's figures as ranges, in words and in JSON, for the window and the commands alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from edge_tuner.app.tuning.calibrations import CalibrationStatus
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import OF_THIS_LOAD, TIMING_LABELS, Row, format_rtf
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.run.records import Percentiles, PhaseSummary, Summary
from edge_tuner.schema.units import format_ms, format_token_rate
from edge_tuner.simulation.rough.ranges import Spread

_PERCENTILES = Percentiles.__struct_fields__
_OVERLOAD = 2  # times the users that an engine serves at once
_UNPREDICTED = ("itl_ms", "pipeline_overhead_ms")
_PLAIN_FIGURES = ("attainment", "output_tokens_per_s", "user_tokens_per_s", "requests_per_s", "goodput_per_s")


class Range(NamedTuple):
    """A predicted figure, between the lowest and the highest value that it is expected to have."""

    low: float
    likely: float
    high: float

    @classmethod
    def around(cls, likely: float, others: Iterable[float | None]) -> "Range":
        values = [likely, *(value for value in others if value is not None)]
        return cls(min(values), likely, max(values))

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high


class Outcomes(NamedTuple):
    """The summaries of one workload at the likeliest speeds, and at the fast and the slow end."""

    likely: Summary
    fast: Summary
    slow: Summary

    def of_service(self, name: str) -> "Outcomes":
        return Outcomes(*(summary.services[name] for summary in self))

    def figure(self, name: str, percentile: str = "") -> Range | None:
        """Returns the range of a figure of `Summary`, or None if the likeliest outcome does not have it."""
        values = [getattr(summary, name) for summary in self]
        likely, *others = [getattr(value, percentile) for value in values] if percentile else values
        return None if likely is None else Range.around(likely, others)

    def phase_ms(self, phase: PhaseSummary) -> Range:
        """Returns the range of the mean of one of the likeliest outcome's phases."""
        phases = (*self.fast.phases, *self.slow.phases)
        same = (other for other in phases if (other.service, other.name) == (phase.service, phase.name))
        return Range.around(phase.mean_ms, (other.mean_ms for other in same))


def format_range(found: Range | None, format_one: Callable[[float], str]) -> str:
    """Returns text such as `120–480 ms`, with both ends in one unit."""
    if not found:
        return "–"
    low, high = map(format_one, found.ends)
    if low == high:
        return low
    unit = high.lstrip("0123456789.,")
    if unit == " s" and low.endswith(" ms"):
        return f"{found.low / 1000:.2g}–{high}"
    return f"{low.removesuffix(unit)}–{high}"


def format_with_range(found: Range | None, format_one: Callable[[float], str]) -> str:
    """Returns text such as `240 ms (120–480 ms)`."""
    if not found:
        return "–"
    likely = format_one(found.likely)
    ends = format_range(found, format_one)
    return likely if ends == likely else f"{likely} ({ends})"


def wait_formatter(*waits_ms: Range | None) -> Callable[[float], str]:
    """Returns what formats the waits of one row and their ends, all in one unit."""
    is_long = any(wait.low >= 1000 or format_ms(wait.high).endswith(" s") for wait in waits_ms if wait)
    return _in_seconds if is_long else format_ms


def _in_seconds(milliseconds: float) -> str:
    if not 0 < milliseconds < 1000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds / 1000:.{2 if milliseconds >= 10 else 3}f} s"


def format_share(share: float) -> str:
    return f"{share:.0%}"


def range_meaning(status: CalibrationStatus, spreads: Sequence[Spread]) -> str:
    """Returns what the ends of a range stand for, and where their width comes from."""
    prompt = max(spread.prompt for spread in spreads)
    decoding = max(spread.decoding for spread in spreads)
    if status.fresh:
        return (
            f"Ranges are for steps up to {max(prompt, decoding):.2f} times faster or slower, "
            f"given the calibration's median error of {status.fresh.error:.0%}."
        )
    advice = "A new calibration" if status.calibration else "A calibration"
    return (
        f"Ranges are for a device up to {decoding:.1f} times faster or slower at replies, "
        f"and {prompt:.1f} times at prompts. {advice} narrows them."
    )


def overload_sentence(outcomes: Outcomes, plan: Plan | None) -> str:
    """Returns where a queue builds up, which makes the range of the waits wider than that of the speeds."""
    if not plan:
        return ""
    crowd = _OVERLOAD * plan.first_stage.max_num_seqs
    likely, _, slow = (
        any(engine.peak_inflight > crowd for engine in summary.engines) for summary in outcomes
    )
    if likely:
        return "Requests pile up under this load."
    return "At the slow end, requests pile up." if slow else ""


def losses_sentence(outcomes: Outcomes) -> str:
    """Returns how many requests would be lost, which the waits of the completed ones do not show."""
    likely, _, slow = (summary.requests.total - summary.requests.completed for summary in outcomes)
    if slow <= likely:
        return f"{likely:,} would not complete." if likely else ""
    if likely:
        return f"{likely:,} would not complete, or {slow:,} at the slow end."
    return f"At the slow end, {slow:,} would not complete."


def timing_rows(task: str, outcomes: Outcomes) -> list[Row]:
    """Returns a row under `TIMING_HEADER` for each timing that is predicted."""
    rows: list[Row] = []
    for name in _predicted_timings(task):
        figures = [outcomes.figure(name, which) for which in _PERCENTILES]
        format_one = wait_formatter(*figures) if name.endswith("_ms") else format_rtf
        cells = (format_with_range(figure, format_one) for figure in figures)
        rows.append((MEASURES[task].worded(TIMING_LABELS[name], in_full=True), *cells))
    return rows


def service_rows(outcomes: Outcomes) -> list[Row]:
    """Returns a row for each service under `SERVICE_HEADER`, without its last column."""
    rows: list[Row] = []
    for name, summary in outcomes.likely.services.items():
        own = outcomes.of_service(name)
        if rtf := own.figure("rtf", "p50"):
            pace = f"RTF {format_with_range(rtf, format_rtf)}"
        else:
            pace = format_with_range(own.figure("user_tokens_per_s"), format_token_rate)
        waits_ms = [own.figure("ttfb_ms", which) for which in ("p50", "p95")]
        waits = (format_with_range(wait, wait_formatter(*waits_ms)) for wait in waits_ms)
        rows.append((name, f"{summary.requests.completed:,} of {summary.requests.total:,}", *waits, pace))
    return rows


def throughput(task: str, outcomes: Outcomes) -> str:
    requests = format_with_range(outcomes.figure("requests_per_s"), "{:,.2f} requests/s".format)
    tokens = format_with_range(outcomes.figure("output_tokens_per_s"), format_token_rate)
    both = f"{tokens}, {requests}" if MEASURES[task].counts_tokens else requests
    return f"{both} {OF_THIS_LOAD}"


def ranges_json(task: str, outcomes: Outcomes) -> Mapping[str, object]:
    """Returns the two ends of each figure, under the keys that the figure itself has."""

    def ends(name: str, percentile: str = "") -> tuple[float, float] | None:
        found = outcomes.figure(name, percentile)
        return found.ends if found else None

    names = dict.fromkeys(("ttfb_ms", *_predicted_timings(task)))
    timings = {name: {which: ends(name, which) for which in _PERCENTILES} for name in names}
    return {**timings, **{name: ends(name) for name in _PLAIN_FIGURES}}


def _predicted_timings(task: str) -> list[str]:
    return [name for name in MEASURES[task].timings if name not in _UNPREDICTED]
