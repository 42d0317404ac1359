"""Inflight requests, TTFB and a third figure on one time axis, with a shared crosshair, zoom and pan."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent

from edge_tuner.gui.widgets.chart import target_entries
from edge_tuner.results.measures import MEASURES

# isort: split
import pyqtgraph as pg  # after PySide6, or it would choose PyQt6 where both are installed

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import Card, button, label, set_tip
from edge_tuner.gui.widgets.chart import MOST_DOTS, ChartWidget, legend_entry
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.results.series import DOTTED, TITLES, Curve, Series, per_engine, thinned, titles_for
from edge_tuner.schema.units import format_ms

HEIGHT_FOR_THREE = 410  # With less, the third chart would take the room that the first two need.

_EMPTY_SPAN_S = 30
_CLICK_REACH_PX = 12
_MOST_MARKS = 12
_TIMINGS = {"rtf": "rtf", "underrun": "underrun_ms"}  # that the third chart can draw, by that chart's name


class RunCharts(Card):
    """Draws a run on three charts. The Run page makes it, and calls `show_run` from its timer."""

    picked = Signal(int)  # a request's id

    def __init__(self) -> None:
        super().__init__()
        self.choice = ChoiceEditor(TITLES, self._choose, "title")
        self.choice.setAccessibleName("Third chart")
        self.choice.setMaxVisibleItems(len(TITLES))
        set_tip(
            self.choice, "What the third chart shows: a figure of the requests, the engines or the device."
        )
        self.inflight = ChartWidget("Inflight requests", least_top=2, counts=True)
        self.ttfb_title = label("Time to first byte (ms)", "title")
        self.ttfb = ChartWidget(self.ttfb_title)
        self.third = ChartWidget(self.choice)
        self._charts: tuple[ChartWidget, ...] = (self.inflight, self.ttfb, self.third)
        self._live: LiveRun | None = None
        self._series = Series()
        self._chosen = ""
        self._marked: int | None = None
        self.following = True
        self.p95 = pg.PlotCurveItem(antialias=True)
        self._lost = pg.ScatterPlotItem(symbol="x", size=8)
        self.mark = pg.ScatterPlotItem(size=14, brush=None)
        for item in (self.p95, self._lost, self.mark):
            item.setZValue(1)
            self.ttfb.plot.addItem(item)
        self.show_all = button("Show all", "Undo the zoom, and follow the run again.", self._follow, "quiet")
        self.inflight.heading.addWidget(self.show_all)
        self.fold_third = button("", "Show or hide the third chart.", self._toggle_third, "quiet")
        self._wants_third: bool | None = None  # until the user has said
        self.inflight.heading.addWidget(self.fold_third)
        self.inflight.plot.hideAxis("bottom")
        self.body.setContentsMargins(14, 8, 14, 2)
        self.body.setSpacing(0)
        for chart, share in zip(self._charts, (5, 6, 4), strict=True):
            self.body.addWidget(chart, share)
            chart.plot.sigXRangeChanged.connect(self._share_range)
            chart.plot.getViewBox().sigRangeChangedManually.connect(self._stop_following)
            chart.plot.scene().sigMouseMoved.connect(self._point_at)
            chart.plot.scene().sigMouseClicked.connect(partial(self._pick, chart))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Charts")
        set_tip(
            self.inflight.readout, "Scroll or press + and − to zoom; drag or press the arrow keys to pan."
        )
        self.restyle()

    @property
    def third_name(self) -> str:
        return str(self.choice.currentData())

    def show_run(self, live: LiveRun | None) -> None:
        if live is not self._live:
            self._live = live
            self._series = Series(counts_tokens=not live or MEASURES[live.about.task].counts_tokens)
            self.following = True
            self._marked = None
        if live:
            self._series.update(live.closed, live.still_open())
            measures = MEASURES[live.about.task]
            self.ttfb_title.setText(measures.first_output_title)
            offered = {
                name: title
                for name, title in titles_for(measures).items()
                if name not in _TIMINGS or _TIMINGS[name] in measures.timings
            }
            self.choice.set_choices(offered)
            self.choice.show_value(self._chosen if self._chosen in offered else _default_third_chart(live))
        self._redraw()

    def mark_request(self, request_id: int | None) -> None:
        self._marked = request_id
        self._draw_mark()

    def restyle(self) -> None:
        theme = colors()
        for chart in self._charts:
            chart.restyle()
        self.p95.setPen(pg.mkPen(theme.text, width=1))
        self.mark.setPen(pg.mkPen(theme.text, width=1.5))
        self._redraw()

    def release(self) -> None:
        for chart in self._charts:
            chart.release()
        self._charts = ()  # the pointer can still leave this card, after its window has hidden

    def _choose(self, name: str) -> None:
        self._chosen = name
        self._redraw()

    def _toggle_third(self) -> None:
        self._wants_third = self.third.isHidden()
        self._redraw()

    def _place_third(self) -> None:
        """Shows the third chart where there is room, or where it has the task's main figure."""
        is_headline = bool(self._live and MEASURES[self._live.about.task].headline in _TIMINGS.values())
        is_shown = self._wants_third
        if is_shown is None:
            is_shown = is_headline or self.height() >= HEIGHT_FOR_THREE
        self.third.setVisible(is_shown)
        if self.ttfb.plot.getAxis("bottom").isVisible() == is_shown:
            self.ttfb.plot.showAxis("bottom", not is_shown)
        self.body.setStretchFactor(self.ttfb, 6 if is_shown else 7)  # the time axis is under the last chart
        self.fold_third.setText("Two charts" if is_shown else "Third chart")

    def _redraw(self) -> None:
        self._place_third()
        live = self._live
        series = self._series
        theme = colors()
        name = self.third_name
        if not live:
            self.inflight.plot.setXRange(0, _EMPTY_SPAN_S, padding=0)
            return
        engines = range(live.about.engines)
        targets = live.about.project.targets
        if self.following:
            self.inflight.plot.setXRange(0, whole_span_s(live), padding=0)
        self.inflight.show_curves([series.inflight(engine, live.now_s) for engine in engines])
        self.ttfb.show_curves([series.dots("ttfb", engine) for engine in engines], dots=True)
        beside = series.beside(name, live.tally.samples, len(engines))
        self.third.show_curves(beside, dots=name in DOTTED, color="" if per_engine(name) else theme.sensor)
        self.ttfb.show_target(targets.ttfb_ms, "")
        self.third.show_target(getattr(targets, _TIMINGS[name]) if name in _TIMINGS else 0, "")
        self.p95.setData(*series.rolling_p95())
        lost = thinned(Curve(series.lost(), 0 * series.lost()), 0, np.inf, MOST_DOTS)
        self._lost.setData(*lost, brush=theme.bad, pen=None)
        self._draw_mark()
        marks = [mark for sample in live.tally.samples for mark in sample.marks][-_MOST_MARKS:]
        for chart in self._charts:
            chart.show_moments([(mark.at_s, mark.headline if chart is self.ttfb else "") for mark in marks])
        prefix = "engine " if len(engines) < 5 else ""
        self.inflight.show_legend(
            [legend_entry("●", theme.engine(index).name(), f"{prefix}{index}") for index in engines]
        )
        failures = [legend_entry("✕", theme.bad, "failed or rejected")] if len(lost.x) else []
        p95 = legend_entry("—", theme.text, "rolling p95")
        self.ttfb.show_legend([p95, *target_entries(targets.ttfb_ms), *failures])
        self.third.show_legend(
            [] if not live.done or any(len(curve.x) for curve in beside) else ["unavailable in this run"]
        )
        self.show_all.setVisible(not self.following)
        for chart in self._charts:
            chart.warmup.setRegion((0, live.warmup_end_s))
            chart.fit_height()

    def _draw_mark(self) -> None:
        record = self._live.records.get(self._marked) if self._live and self._marked is not None else None
        if record is None:
            self.mark.setData([], [])
        elif record.state in ("failed", "rejected"):
            self.mark.setData([record.arrival_s], [0])
        else:
            self.mark.setData([record.arrival_s], [record.ttfb_ms or 0])

    def _pick(self, chart: ChartWidget, click: Any) -> None:
        name = {self.ttfb: "ttfb", self.third: self.third_name}.get(chart, "")
        if name == "ttfb" or name in DOTTED:
            view = chart.plot.getViewBox()
            point = view.mapSceneToView(click.scenePos())
            (across, up) = view.viewPixelSize()
            reach = _CLICK_REACH_PX * across, _CLICK_REACH_PX * up
            if (found := self._series.request_near(name, (point.x(), point.y()), reach)) is not None:
                self.picked.emit(found)

    def _share_range(self, _view: object, span: tuple[float, float]) -> None:
        for chart in self._charts:
            if tuple(chart.plot.viewRange()[0]) != tuple(span):
                chart.plot.setXRange(*span, padding=0)

    def _stop_following(self) -> None:
        self.following = False
        self._redraw()

    def _follow(self) -> None:
        self.following = True
        self._redraw()

    def _point_at(self, position: QPointF) -> None:
        at_s = self.inflight.plot.getViewBox().mapSceneToView(position).x()  # every plot has the same width
        for chart in self._charts:
            chart.crosshair.setValue(at_s)
            chart.crosshair.show()
        counts = " : ".join(f"{_value_at(curve, at_s):.0f}" for curve in self.inflight.curves)
        self.inflight.readout.setText(f"at {at_s:,.1f} s: {counts} inflight" if counts else "")
        dots = [
            (*_nearest(curve, at_s), engine) for engine, curve in enumerate(self.ttfb.curves) if len(curve.x)
        ]
        if dots:
            _, ttfb_ms, engine = min(dots)
            self.ttfb.readout.setText(f"nearest: engine {engine}, {format_ms(ttfb_ms)}")
        values = (_nearest(curve, at_s)[1] for curve in self.third.curves if len(curve.x))
        self.third.readout.setText(" : ".join(f"{round(value, 2):,g}" for value in values))

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._charts:
            self._redraw()

    def leaveEvent(self, event: QEvent) -> None:
        for chart in self._charts:
            chart.crosshair.hide()
            chart.readout.clear()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        view = self.inflight.plot.getViewBox()
        start, end = view.viewRange()[0]
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            view.translateBy(x=(end - start) * (0.1 if event.key() == Qt.Key.Key_Right else -0.1))
        elif event.text() in ("+", "=", "-"):
            view.scaleBy(x=1.25 if event.text() == "-" else 0.8)
        else:
            super().keyPressEvent(event)
            return
        self._stop_following()


def _default_third_chart(live: LiveRun) -> str:
    latest = live.tally.samples[-1] if live.tally.samples else None
    for name, timing in _TIMINGS.items():
        if timing == MEASURES[live.about.task].headline:
            return name
    if latest and latest.sensors.power_w is not None:
        return "power"
    return "memory" if latest and any(latest.engine_memory_bytes) else "throughput"


def whole_span_s(live: LiveRun) -> float:
    """Returns the end of a time axis for all of a run. It grows in steps, so that it does not creep."""
    if live.ended and live.now_s:
        return 1.02 * live.now_s
    planned_s = (live.replay.duration_s or 0) + live.warmup_end_s if live.replay else _EMPTY_SPAN_S
    end_s = max(5.0, planned_s)
    while end_s < live.now_s:
        end_s *= 1.2
    return 1.02 * end_s


def _nearest(curve: Curve, at_s: float) -> tuple[float, float]:
    """Returns the distance to the nearest point, and that point's value."""
    index = int(np.abs(curve.x - at_s).argmin())
    return abs(curve.x[index] - at_s), curve.y[index]


def _value_at(curve: Curve, at_s: float) -> float:
    before = int(np.searchsorted(curve.x, at_s, "right")) - 1
    return float(curve.y[max(0, before)]) if len(curve.x) else 0
