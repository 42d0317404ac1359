"""The report as one HTML file, which loads nothing and runs nothing. All text goes through `_tag`."""

import html
from collections.abc import Callable, Iterable, Sequence

from edge_tuner import __version__
from edge_tuner.results import wording
from edge_tuner.results.comparisons.compare import Comparison, Side
from edge_tuner.results.comparisons.quality import quality_notes
from edge_tuner.results.comparisons.settings import settings_of, workload_title
from edge_tuner.results.report.charts import Chart, distribution_charts, run_charts
from edge_tuner.results.report.drawing import as_svg
from edge_tuner.results.stored import ListedRun, StoredRun
from edge_tuner.results.summaries.turns import (
    MORE_AUDIO,
    REST_OF_REPLY,
    median_turn,
    waterfall,
    where_time_goes,
)
from edge_tuner.schema.units import format_ms
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.storage.places import bundled

_LEAST_RUNS_LISTED = 3
_MAIN_CHARTS = ("voice-to-voice", "inflight", "ttfb", "rtf")  # that each of several runs gets
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Edge Tuner report</title><style>{style}</style></head><body>
"""


class _Markup(str):
    """HTML that this module has made, and that is therefore not escaped again."""


def _tag(name: str, *content: str, role: str = "") -> _Markup:
    inner = "".join(part if isinstance(part, _Markup) else html.escape(part) for part in content)
    opening = f'{name} class="{role}"' if role else name
    return _Markup(f"<{opening}>{inner}</{name}>\n")


def _table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> _Markup:
    heading = [_tag("tr", *(_tag("th", cell) for cell in header))] if header else []
    return _tag("table", *heading, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _pictures(charts: Iterable[Chart]) -> _Markup:
    return _tag("div", *(_Markup(as_svg(chart)) for chart in charts), role="charts")


def _cautions(texts: Iterable[str]) -> list[_Markup]:
    return [_tag("p", text, role="caution") for text in texts if text]


def _comparison(comparison: Comparison) -> _Markup:
    sides = [
        (wording.side_title(side), ", ".join(run.name for run in side.runs)) for side in comparison.sides
    ]
    parts = [_tag("h2", "Comparison"), _table(sides)]
    for contrast in comparison.contrasts:
        letter = contrast.side.letter
        settings = wording.differing_rows(contrast.settings)
        hardware = wording.differing_rows(contrast.hardware)
        parts += [
            _tag("h3", f"{letter} against A"),
            _tag("p", contrast.conclusion, role="conclusion"),
            *_cautions(contrast.flags),
            _tag(
                "div",
                _table(wording.difference_rows(contrast), ("", "A", letter, *wording.DIFFERENCE_HEADER)),
                _table(settings, ("Setting", "A", letter)) if settings else "",
                _table(hardware, ("Hardware", "A", letter)) if hardware else "",
                role="tables",
            ),
            *(_tag("p", note) for note in quality_notes(contrast.quality, letter)),
        ]
    return _tag("section", *parts, _pictures(distribution_charts(comparison.sides).values()))


def _contents(runs: Sequence[StoredRun]) -> _Markup:
    """Returns a row for each run, whose name leads to its section."""
    header, listed = wording.listing([ListedRun(run.folder, run.info, run.label) for run in runs])
    rows = [
        [_Markup(f'<a href="#run-{number}">{html.escape(name)}</a>'), *cells]
        for number, (name, *cells) in enumerate(listed)
    ]
    return _tag("section", _tag("h2", "Runs"), _table(rows, header))


def _where_time_goes(run: StoredRun) -> list[_Markup]:
    """Returns the sentence about a pipeline's mean wait, and the waterfall of its median turn."""
    if not (turn := median_turn(run.records)):
        return []
    total_ms = turn.e2e_ms or 1
    rows = []
    for phase in waterfall(turn):
        if phase.length_ms >= 1:
            left = (phase.start_s - turn.arrival_s) * 1000 / total_ms
            style = f"margin-left: {left:.2%}; width: {phase.length_ms / total_ms:.2%}"
            role = "bar" if phase.name in (REST_OF_REPLY, MORE_AUDIO) else "bar wait"
            bar = _Markup(f'<div class="{role}" style="{style}"></div>')
            rows.append((with_service_name(phase.service, phase.name), format_ms(phase.length_ms), bar))
    header = "The median turn", "", f"Its answer began after {format_ms(turn.ttfb_ms)}"
    return [
        _tag("p", where_time_goes(run.summary.phases), role="conclusion"),
        _tag("div", _table(rows, header), role="waterfall"),
    ]


def _run(run: StoredRun, *, alone: bool) -> _Markup:
    info = run.info
    summary = run.summary
    charts = run_charts(run)
    if alone:
        charts |= distribution_charts([Side("completed", [run])])
    shown = [chart for name, chart in charts.items() if alone or name in _MAIN_CHARTS]
    timings = wording.timing_rows(info, summary)
    settings = [wording.setting_row(key, value) for key, value in settings_of(info).items() if value]
    return _tag(
        "section",
        _tag("h2", f"{wording.run_heading(run.folder, run.label)}: {wording.placed_title(info)}"),
        _tag("p", run.label.note, role="note") if run.label.note else "",
        _tag(
            "p", f"{run.started:%Y-%m-%d %H:%M}, {workload_title(info)}. {wording.outcomes(info, summary)}."
        ),
        *_cautions([wording.provenance(info) if info.simulated else "", info.error, *summary.warnings]),
        _tag(
            "div",
            _table(timings, wording.TIMING_HEADER) if timings else "",
            _table(wording.service_rows(summary), wording.SERVICE_HEADER) if run.services else "",
            _table(wording.fact_rows(info, summary)),
            role="tables",
        ),
        *_where_time_goes(run),
        _pictures(shown),
        _tag("details", _tag("summary", "Every setting"), _table(settings)),
    )


def as_html(
    runs: Sequence[StoredRun], comparison: Comparison | None, note: str, on_run: Callable[[int], object]
) -> str:
    """`note` says why there is no comparison. `on_run` gets each run's index before that run is drawn."""
    parts = [
        _HEAD.format(style=bundled("resources/themes/report.css").read_text()),
        _tag("h1", "Edge Tuner report"),
        *_cautions([note]),
        _comparison(comparison) if comparison else "",
        _contents(runs) if len(runs) >= _LEAST_RUNS_LISTED else "",
    ]
    for number, run in enumerate(runs):
        on_run(number)
        parts += [f'<a id="run-{number}"></a>', _run(run, alone=len(runs) == 1)]
    footer = f"Edge Tuner {__version__}. A run's own percentiles are of its completed requests."
    return "".join((*parts, _tag("footer", footer), "</body></html>\n"))
