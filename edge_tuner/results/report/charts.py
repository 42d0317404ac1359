"""What the charts of a run or a comparison show. `drawing` makes pictures of them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from edge_tuner.results.comparisons.compare import Side, distributions_of
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.series import (
    DOTTED,
    TITLES,
    Curve,
    Series,
    distribution,
    in_view,
    per_engine,
    thinned,
    titles_for,
)
from edge_tuner.results.stored import StoredRun
from edge_tuner.schema.run.records import RequestRecord

_COLUMNS = 800
_MOST_DOTS = 2000
_LEGEND_CHARS = 18  # Four entries share a row.


class Trace(NamedTuple):
    label: str
    curve: Curve
    color: int | str  # an engine's or a side's number, or a name in the theme
    style: Literal["line", "dots", "crosses", "dashes"] = "line"


class Chart(NamedTuple):
    title: str
    across: str
    traces: Sequence[Trace]
    end: float | None = None  # of the time axis, which all of a run's charts share
    moments: Sequence[float] = ()  # at which something happened to an engine
    top: float | None = None  # of the upright axis, where that has a natural end


def run_charts(run: StoredRun) -> dict[str, Chart]:
    """Returns the charts that have something to show, by name."""
    if run.services:
        return _charts_of_services(run)
    engines = run.info.engine_count
    targets = run.info.project.targets
    measures = MEASURES[run.info.task]
    series = Series(counts_tokens=measures.counts_tokens)
    series.update(run.records, ())
    end_s = max((record.ended_s or 0 for record in run.records), default=0) or 1

    moments = [mark.at_s for sample in run.tally.samples for mark in sample.marks]

    def chart(name: str, title: str, curves: Sequence[Curve], *extra: Trace) -> Chart:
        traces = [
            Trace(f"engine {index}", thinned(curve, 0, end_s, _MOST_DOTS), index, "dots")
            if name == "ttfb" or name in DOTTED
            else Trace(f"engine {index}", in_view(curve, 0, end_s, _COLUMNS), index)
            for index, curve in enumerate(curves)
        ]
        if not per_engine(name):
            traces = [traces[0]._replace(label="device", color="sensor")]
        limit = {"ttfb": targets.ttfb_ms, "rtf": targets.rtf, "underrun": targets.underrun_ms}.get(name)
        traces = [trace for trace in (*traces, *extra) if len(trace.curve.x)]
        if traces and limit:
            traces.append(Trace("target", Curve(np.array([0, end_s]), np.full(2, limit)), "bad", "dashes"))
        return Chart(_marked(title, run), "Time (s)", traces, end_s, moments)

    lost = thinned(Curve(series.lost(), 0 * series.lost()), 0, end_s, _MOST_DOTS)
    charts = {
        "inflight": chart(
            "inflight", "Inflight requests", [series.inflight(engine, end_s) for engine in range(engines)]
        ),
        "ttfb": chart(
            "ttfb",
            measures.first_output_title,
            [series.dots("ttfb", engine) for engine in range(engines)],
            Trace("rolling p95", series.rolling_p95(), "text"),
            Trace("failed or rejected", lost, "bad", "crosses"),
        ),
        **{
            name: chart(name, title, series.beside(name, run.tally.samples, engines))
            for name, title in titles_for(measures).items()
        },
    }
    return {name: drawn for name, drawn in charts.items() if drawn.traces}


def _charts_of_services(run: StoredRun) -> dict[str, Chart]:
    """Each service has a colour, as each engine has in a run of one model."""
    parts = (run, *run.services.values())
    end_s = max((record.ended_s or 0 for part in parts for record in part.records), default=0) or 1
    moments = [mark.at_s for part in parts for sample in part.tally.samples for mark in sample.marks]
    whole = _as_one_engine(run.records)
    lost = thinned(Curve(whole.lost(), 0 * whole.lost()), 0, end_s, _MOST_DOTS)
    waits = [
        Trace("turns", thinned(whole.dots("ttfb", 0), 0, end_s, _MOST_DOTS), "text", "dots"),
        Trace("failed or rejected", lost, "bad", "crosses"),
    ]
    if run.records and (target_ms := run.info.project.targets.voice_to_voice_ms):
        waits.append(Trace("target", Curve(np.array([0, end_s]), np.full(2, target_ms)), "bad", "dashes"))
    inflight = []
    first_outputs = []
    queues = []
    for color, (name, service) in enumerate(run.services.items()):
        series = _as_one_engine([record for record in service.records if record.engine is not None])
        inflight.append(Trace(name, in_view(series.inflight(0, end_s), 0, end_s, _COLUMNS), color))
        first_outputs.append(
            Trace(name, thinned(series.dots("ttfb", 0), 0, end_s, _MOST_DOTS), color, "dots")
        )
        [queue] = series.beside("queue", service.tally.samples, 1)
        queues.append(Trace(name, in_view(queue, 0, end_s, _COLUMNS), color))
    contents = {
        "voice-to-voice": ("Voice to voice (ms)", waits),
        "inflight": ("Inflight requests", inflight),
        "ttfb": ("Time to first byte (ms)", first_outputs),
        "queue": (TITLES["queue"], queues),
    }
    for name, title in TITLES.items():
        if not (per_engine(name) or name in contents):
            [curve] = whole.beside(name, run.tally.samples, 1)
            contents[name] = title, [Trace("device", in_view(curve, 0, end_s, _COLUMNS), "sensor")]
    return {
        name: Chart(_marked(title, run), "Time (s)", drawn, end_s, moments)
        for name, (title, traces) in contents.items()
        if (drawn := [trace for trace in traces if len(trace.curve.x)])
    }


def _as_one_engine(records: Sequence[RequestRecord]) -> Series:
    series = Series()
    series.update([replace(record, engine=0) for record in records], ())
    return series


def _marked(label: str, run: StoredRun) -> str:
    return f"{label} (simulated)" if run.info.simulated else label


def _legend_of(side: Side) -> str:
    """A name that has no room is left out whole, since its end may be what sets it apart."""
    has_room = 0 < len(side.name) <= _LEGEND_CHARS
    return _marked(f"{side.letter}: {side.name}" if has_room else side.letter, side.runs[0])


def distribution_name(figure: str) -> str:
    return f"{figure.removesuffix('_ms').replace('_', '-')}-distribution"


def distribution_charts(sides: Sequence[Side]) -> dict[str, Chart]:
    charts = {}
    for name, across in distributions_of(sides).items():
        traces = [
            Trace(_legend_of(side), distribution(side.runs, name), index) for index, side in enumerate(sides)
        ]
        if traces := [trace for trace in traces if len(trace.curve.x)]:
            charts[distribution_name(name)] = Chart("Requests at or below (%)", across, traces, top=100)
    return charts
