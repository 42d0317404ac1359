"""Inflight requests, TTFB and memory on one time axis, with a shared crosshair, zoom and pan."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent

# isort: split
import pyqtgraph as pg  # after PySide6, or it would choose PyQt6 where both are installed

from edge_tuner.app.live import LiveRun
from edge_tuner.gui.pages.run.chart import MOST_DOTS, Chart
from edge_tuner.gui.theme import colors, sized_font
from edge_tuner.gui.widgets.basics import Card, button, label, set_tip
from edge_tuner.results.series import Curve, Series
from edge_tuner.schema.units import GIB, format_ms

_EMPTY_SPAN_S = 30
_ROOM_FOR_MEMORY_PX = 430  # below this, a third chart would squeeze the two that matter most


class Charts(Card):
    def __init__(self) -> None:
        super().__init__()
        self.inflight = Chart("Inflight requests", least_top=2, counts=True)
        self.ttfb = Chart("Time to first byte (ms)", least_top=1, dots=True)
        self.memory = Chart("Engine memory (GiB)", least_top=1)
        self._charts = (self.inflight, self.ttfb, self.memory)
        self._live: LiveRun | None = None
        self._series = Series()
        self._target_ms = 0.0
        self.following = True
        self.p95, self._lost = pg.PlotCurveItem(antialias=True), pg.ScatterPlotItem(symbol="x", size=8)
        self.target = pg.InfiniteLine(
            angle=0, label="", labelOpts={"position": 0.995, "anchors": [(1, 1), (1, 1)]}
        )
        self.target.label.setFont(sized_font(11))
        for item in (self.target, self.p95, self._lost):
            self.ttfb.plot.addItem(item)
        self.show_all = button("Show all", "Undo the zoom, and follow the run again.", self._follow, "quiet")
        self._legend, self._keys = label(role="small"), label(role="small")
        for legend, chart in ((self._legend, self.inflight), (self._keys, self.ttfb)):
            legend.setTextFormat(Qt.TextFormat.RichText)  # only our own words and colours
            chart.heading.addWidget(legend)
        self.inflight.heading.addWidget(self.show_all)
        for chart, share in zip(self._charts, (4, 6, 3), strict=True):
            self.body.addWidget(chart, share)
            chart.plot.sigXRangeChanged.connect(self._share_range)
            chart.plot.getViewBox().sigRangeChangedManually.connect(self._stop_following)
            chart.plot.scene().sigMouseMoved.connect(self._point_at)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Charts")
        set_tip(
            self.inflight.readout, "Scroll or press + and − to zoom; drag or press the arrow keys to pan."
        )
        self.restyle()

    def show_run(self, live: LiveRun | None, target_ms: float) -> None:
        if live is not self._live:
            self._live, self._series, self.following = live, Series(), True
        self._target_ms = live.project.targets.ttfb_ms if live else target_ms
        if live:
            self._series.update(live.closed, live.open.values())
        self._redraw()

    def restyle(self) -> None:
        theme = colors()
        for chart in self._charts:
            chart.restyle()
        self.p95.setPen(pg.mkPen(theme.text, width=1.3))
        self.target.setPen(pg.mkPen(theme.bad, width=1.2, style=Qt.PenStyle.DashLine))
        self.target.label.setColor(theme.bad)
        self._redraw()

    def release(self) -> None:
        """A plot that is still alive when the interpreter exits crashes it."""
        for chart in self._charts:
            chart.plot.setParent(None)  # the pointer must leave it while it is still whole
            chart.plot.close()

    def _redraw(self) -> None:
        live, series, theme = self._live, self._series, colors()
        engines = range(live.session.size if live else 0)
        now_s, warmup_s = (live.now_s, live.warmup_end_s) if live else (0, 0)
        if self.following:
            planned_s = (live.replay.duration_s or 0) + warmup_s if live and live.replay else _EMPTY_SPAN_S
            end_s = now_s if live and live.ended and now_s else max(planned_s, now_s, 5)
            self.inflight.plot.setXRange(0, 1.02 * end_s, padding=0)
        self.inflight.show_curves([series.inflight(engine, now_s) for engine in engines])
        self.ttfb.show_curves([series.ttfb(engine) for engine in engines])
        self.memory.show_curves([_memory_curve(live, engine) for engine in engines if live])
        has_memory = self.height() >= _ROOM_FOR_MEMORY_PX and any(
            len(curve.x) for curve in self.memory.curves
        )
        self.memory.setVisible(has_memory)
        for chart in self._charts:
            chart.plot.showAxis("bottom", chart is (self.memory if has_memory else self.ttfb))
            chart.warmup.setRegion((0, warmup_s))
        self.p95.setData(*series.rolling_p95())
        lost = series.lost()[-MOST_DOTS:]
        self._lost.setData(lost, np.zeros(len(lost)), brush=theme.bad, pen=None)
        self.target.setVisible(bool(self._target_ms))
        self.target.setValue(self._target_ms)
        self.target.label.setFormat(f"target {format_ms(self._target_ms)}")
        keys = (
            f'<span style="color:{theme.engine(each).name()}">●</span> {"engine " * (len(engines) < 5)}{each}'
            for each in engines
        )
        self._legend.setText("&nbsp; ".join(keys))
        lost_key = f'&nbsp; <span style="color:{theme.bad}">✕</span> failed or rejected' if len(lost) else ""
        self._keys.setText(f'<span style="color:{theme.text}">—</span> rolling p95{lost_key}')
        self.show_all.setVisible(not self.following)
        for chart in self._charts:
            chart.fit_height(1.12 * self._target_ms if chart is self.ttfb else 0)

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
        self.memory.readout.setText(
            " : ".join(f"{_value_at(curve, at_s):.2f}" for curve in self.memory.curves) + " GiB"
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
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


def _memory_curve(live: LiveRun, engine: int) -> Curve:
    known = [
        (sample.at_s, size / GIB) for sample in live.samples if (size := sample.engine_memory_bytes[engine])
    ]
    return Curve(*np.array(known).reshape(-1, 2).T)


def _nearest(curve: Curve, at_s: float) -> tuple[float, float]:
    """The distance to the nearest point, and its value."""
    index = int(np.abs(curve.x - at_s).argmin())
    return abs(curve.x[index] - at_s), curve.y[index]


def _value_at(curve: Curve, at_s: float) -> float:
    before = int(np.searchsorted(curve.x, at_s, "right")) - 1
    return float(curve.y[max(0, before)]) if len(curve.x) else 0
