"""Draws a chart as SVG or PNG. That needs no screen and no font on the system.

A report may hold hundreds of charts, and a plotting library takes a quarter of a second for each.
"""

import html
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge_tuner.results.report.charts import Chart, Trace
from edge_tuner.results.series import Curve, Floats
from edge_tuner.storage.places import bundled

_WIDTH = 720
_HEIGHT = 260  # with a legend of one row
_PNG_ZOOM = 1.6
_FONT_PX = 12
_DIGIT_PX = 8  # the width of a digit in the widest usual font
_ROW_PX = 17
_LEGEND_COLUMNS = 4
_HEADROOM = 1.08
_LEGEND_SIGNS = {"line": "━", "dots": "●", "crosses": "✕", "dashes": "╍"}
_STROKES = {
    "line": 'stroke-width="1.7" stroke-linejoin="round"',
    "dots": 'stroke-width="5" stroke-linecap="round"',
    "crosses": 'stroke-width="1.4"',
    "dashes": 'stroke-width="1.3" stroke-dasharray="6 4"',
}
# What a path draws at each point, where the points are not joined. A round line of no length is a dot.
_MARKS = {"dots": "h0", "crosses": "m-3-3l6 6m0-6l-6 6"}


class _Axis(NamedTuple):
    """Places the values from 0 to `end` between two positions in the picture."""

    end: float
    from_px: float
    to_px: float

    def at(self, value: Any) -> Any:
        """Takes one value or an array of them."""
        return self.from_px + value / self.end * (self.to_px - self.from_px)


def ticks(end: float, most_steps: int, *, whole: bool = False) -> dict[float, str]:
    """Returns the round values from 0 to `end` that an axis is labelled at, with their labels."""
    least_step = max(end / most_steps, 1 if whole else 0)
    exponent = math.floor(math.log10(least_step))
    step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10.0**exponent) >= least_step)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    values = (index * step for index in range(math.floor(end / step + 1e-9) + 1))
    return {value: f"{value:,.{decimals}f}" for value in values}


def as_svg(chart: Chart) -> str:
    theme = _theme()
    traces = [trace._replace(curve=_finite(trace.curve)) for trace in chart.traces]
    legend_rows = [traces[start:][:_LEGEND_COLUMNS] for start in range(0, len(traces), _LEGEND_COLUMNS)]
    height = _HEIGHT + _ROW_PX * (len(legend_rows) - 1)
    heights = np.concatenate([trace.curve.y for trace in traces])
    top = chart.top or _end_above(heights)
    y_ticks = ticks(top, 6, whole=bool((heights % 1 == 0).all()))
    left_px = 14 + _DIGIT_PX * max(map(len, y_ticks.values()))
    end = chart.end or _end_above(np.concatenate([trace.curve.x for trace in traces]))
    across = _Axis(end, left_px, _WIDTH - 22)
    up = _Axis(top, height - 44, 28 + _ROW_PX * len(legend_rows))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" role="img"',
        f' viewBox="0 0 {_WIDTH} {height}" font-family="Inter, system-ui, sans-serif" font-size="{_FONT_PX}"',
        f' fill="{theme["muted"]}"><title>{html.escape(chart.title)}</title>',
        f'<rect width="{_WIDTH}" height="{height}" fill="{theme["panel"]}"/>',
        f'<text x="6" y="17" font-size="14" font-weight="bold" fill="{theme["text"]}">',
        f"{html.escape(chart.title)}</text>",
        *(_legend_row(row, across.to_px, 18 + _ROW_PX * line) for line, row in enumerate(legend_rows, 1)),
        *_axes(across, up, y_ticks, chart.across),
        *(_moment(across.at(at_s), up) for at_s in chart.moments if 0 <= at_s <= end),
        *(_path(trace, across, up) for trace in traces),
        "</svg>\n",
    ]
    return "".join(parts)


def as_png(chart: Chart) -> bytes:
    import resvg_py

    return resvg_py.svg_to_bytes(
        as_svg(chart),
        zoom=_PNG_ZOOM,
        skip_system_fonts=True,
        font_dirs=[str(bundled("resources/fonts"))],
        sans_serif_family="DejaVu Sans",
    )


@cache
def _theme() -> Any:
    return msgspec.json.decode(bundled("resources/themes/light.json").read_bytes())


def _shade(trace: Trace) -> str:
    theme = _theme()
    if isinstance(trace.color, str):
        return str(theme[trace.color])
    return str(theme["engines"][trace.color % len(theme["engines"])])


def _finite(curve: Curve) -> Curve:
    kept = np.isfinite(curve.x) & np.isfinite(curve.y)
    return Curve(curve.x[kept], curve.y[kept])


def _end_above(values: Floats) -> float:
    return _HEADROOM * float(values.max(initial=0)) or 1


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{html.escape(text)}</text>'


def _legend_row(traces: Sequence[Trace], right_px: float, y: float) -> str:
    """The signs are letters, so that the viewer lays out the row and no text needs measuring here."""
    entries = (
        f'<tspan fill="{_shade(trace)}">{_LEGEND_SIGNS[trace.style]}</tspan> {html.escape(trace.label)}'
        for trace in traces
    )
    gap = "\N{NO-BREAK SPACE}" * 4
    return f'<text x="{right_px}" y="{y}" text-anchor="end">{gap.join(entries)}</text>'


def _axes(across: _Axis, up: _Axis, y_ticks: dict[float, str], label: str) -> Iterator[str]:
    for value, text in y_ticks.items():
        shade = _theme()["border" if value else "muted"]
        yield f'<path d="M{across.from_px} {up.at(value):.1f}H{across.to_px}" stroke="{shade}"/>'
        yield _text(across.from_px - 7, up.at(value) + _FONT_PX / 3, "end", text)
    for value, text in ticks(across.end, 9).items():
        yield _text(across.at(value), up.from_px + 17, "middle", text)
    yield _text(across.at(across.end / 2), up.from_px + 36, "middle", label)


def _moment(x: float, up: _Axis) -> str:
    return f'<path d="M{x:.1f} {up.from_px}V{up.to_px}" stroke="{_theme()["bad"]}" stroke-dasharray="2 3"/>'


def _path(trace: Trace, across: _Axis, up: _Axis) -> str:
    # A reading may be taken just after the last request has ended, and so lie past the axis.
    xs = across.at(trace.curve.x.clip(0, across.end)).tolist()
    ys = up.at(trace.curve.y.clip(0)).tolist()
    points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True)]
    style = "dots" if len(points) == 1 and trace.style == "line" else trace.style
    if style in _MARKS:
        outline = "".join(f"M{point}{_MARKS[style]}" for point in points)
    else:
        outline = "M" + " ".join(points) if points else ""
    return f'<path d="{outline}" fill="none" stroke="{_shade(trace)}" {_STROKES[style]}/>'
