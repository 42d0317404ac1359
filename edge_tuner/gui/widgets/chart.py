"""One plot, in the window's style."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from edge_tuner.schema.units import format_ms

# isort: split
import pyqtgraph as pg  # after PySide6, or it would choose PyQt6 where both are installed

from edge_tuner.gui.shell.theme import colors, sized_font
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, column, label, row
from edge_tuner.gui.widgets.ticks import round_step
from edge_tuner.results.series import Curve, in_view, thinned

MOST_DOTS = 2000
_THIN_ABOVE = 600  # points: a wide, antialiased pen costs twenty times as much
_FOOT_PX = 10  # below zero, for its label
_LABEL_PX = 18  # above a target, for its own


class _Axis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, orientation: str, suffix: str = "", least_step: float = 0) -> None:
        super().__init__(orientation, maxTickLength=0)
        self._suffix = suffix
        self.least_step = least_step
        self.setStyle(
            tickFont=sized_font(11),
            maxTextLevel=0,
            maxTickLevel=0,
            tickTextOffset=6,
            hideOverlappingLabels=False,
        )
        self.enableAutoSIPrefix(False)

    def tickSpacing(self, low: float, high: float, pixels: float) -> list[tuple[float, float]]:
        """Returns the smallest round step that leaves each label its room."""
        room = 90 if self.orientation == "bottom" else min(24, max(14, pixels / 4))
        least = max(self.least_step, abs(high - low) * room / max(1, pixels), 1e-6)
        return [(round_step(least), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{round(value, 6) + 0:,.8g}{self._suffix}" for value in values]


def legend_entry(sign: str, color: str, text: str) -> str:
    """Returns one entry of a legend as markup. The text must be our own, since it is not escaped."""
    return f'<span style="color:{color}">{sign}</span> {text}'


def target_entries(target_ms: float) -> list[str]:
    """Returns the legend's entry for a target, if there is one. On its line, a label would cover points."""
    return [legend_entry("╌", colors().bad, f"target {format_ms(target_ms)}")] if target_ms else []


class ChartWidget(QWidget):
    """One plot under its title, with a curve or a set of dots for each engine.

    The Run, Compare and Tune pages make these, and must `release` each of them before the window goes.
    """

    def __init__(
        self, title: str | QWidget, *, suffix: str = " s", least_top: float = 1, counts: bool = False
    ) -> None:
        super().__init__()
        self.items: list[pg.PlotDataItem] = []
        self.curves: list[Curve] = []
        self.moments: list[pg.InfiniteLine] = []
        self._dots = False
        self._counts = counts
        self._least_top = least_top
        self.plot = pg.PlotWidget(
            axisItems={
                "left": _Axis("left", least_step=1 if counts else 0),
                "bottom": _Axis("bottom", suffix),
            },
            enableMenu=False,
        )
        self.plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.plot.setMinimumHeight(44)
        self.plot.hideButtons()
        self.plot.getPlotItem().layout.setContentsMargins(0, 2, 14, 6)
        self.plot.setMouseEnabled(x=True, y=False)
        self.plot.getAxis("left").setWidth(52)
        self.plot.showGrid(y=True, alpha=1)
        self.plot.disableAutoRange()
        self.plot.setLimits(xMin=0, minXRange=0.01)
        self.plot.getViewBox().sigResized.connect(self.fit_height)
        self.warmup = pg.LinearRegionItem((0, 0), movable=False, pen=pg.mkPen(None))
        self.crosshair = pg.InfiniteLine()
        self.target = pg.InfiniteLine(
            angle=0, label="", labelOpts={"position": 0.995, "anchors": [(1, 1)] * 2}
        )
        self._limit = pg.InfiniteLine(label="", labelOpts={"position": 0.95, "anchors": [(0, 0)] * 2})
        self.plot.addItem(self.warmup)
        for line in (self.crosshair, self.target, self._limit):
            line.hide()
            self.plot.addItem(line)
        self.readout = ElidedLabel("small", Qt.AlignmentFlag.AlignRight)
        self.legend = label(role="small")
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.heading = row(
            label(title, "title") if isinstance(title, str) else title, self.readout, self.legend
        )
        self.heading.setStretch(1, 1)
        self.setLayout(column(self.heading, self.plot, spacing=0))

    def show_curves(
        self, curves: list[Curve], *, dots: bool = False, color: str = "", filled: bool = False
    ) -> None:
        """Draws the curves. Without `color`, each has the colour of the engine with its index."""
        while self.items and (dots != self._dots or len(self.items) > len(curves)):
            self.plot.removeItem(self.items.pop())
        self.curves = curves
        self._dots = dots
        while len(self.items) < len(curves):
            self.items.append(pg.ScatterPlotItem(size=6, pen=None) if dots else pg.PlotCurveItem())
            self.plot.addItem(self.items[-1])
        start, end = self.plot.viewRange()[0]
        for index, (item, curve) in enumerate(zip(self.items, curves, strict=True)):
            shade = QColor(color) if color else colors().engine(index)
            if dots:
                item.setData(
                    *thinned(curve, start, end, max(200, MOST_DOTS // len(curves))), brush=shade, pen=None
                )
                continue
            x, y = in_view(curve, start, end, max(100, self.plot.width()))
            if self._counts:
                item.setPos(0, 0.05 * index)  # so that equal counts do not hide each other
            fine = len(x) <= _THIN_ABOVE
            width = 1.6 * self.devicePixelRatioF() if fine else 1  # such a pen counts the screen's own pixels
            fill = {"fillLevel": 0, "brush": (*shade.getRgb()[:3], 70)} if filled else {}  # type: ignore[index]
            item.setData(x, y, pen=pg.mkPen(shade, width=width), antialias=fine, **fill)

    def show_moments(self, moments: list[tuple[float, str]]) -> None:
        """Draws an upright line at each time. The texts must be our own, since they are not escaped."""
        if moments != [(line.value(), line.label.format) for line in self.moments]:
            while self.moments:
                self.plot.removeItem(self.moments.pop())
            for index, (at, text) in enumerate(moments):
                place = {
                    "position": 0.98 - 0.16 * (index % 3),
                    "anchors": [(0, 0)] * 2,
                    "color": colors().bad,
                }
                pen = pg.mkPen(colors().bad, style=Qt.PenStyle.DotLine)
                self.moments.append(pg.InfiniteLine(at, pen=pen, label=text, labelOpts=place))
                self.moments[-1].label.setFont(sized_font(11))
                self.plot.addItem(self.moments[-1])

    def show_legend(self, entries: list[str]) -> None:
        self.legend.setText("&nbsp; ".join(entries))

    def show_target(self, height: float, text: str) -> None:
        _move_line(self.target, height, text)

    def show_limit(self, across: float, text: str) -> None:
        _move_line(self._limit, across, text)

    def fit_height(self) -> None:
        """Fits the vertical axis to the points that are in view."""
        start, end = self.plot.viewRange()[0]
        height = max(30, self.plot.getViewBox().height())
        tops = [self.target.value() * height / max(15, height - _LABEL_PX), self._least_top]
        for x, y in self.curves:
            seen = (x >= start) & (x <= end)
            if not self._dots:  # a line that crosses the view has its corner before it
                seen[:-1] |= x[1:] >= start
                seen &= x <= end
            tops.append(y[seen].max(initial=0))
        top = 1.12 * max(tops)
        self.plot.setYRange(-top * _FOOT_PX / height, top, padding=0)

    def restyle(self) -> None:
        theme = colors()
        self.plot.setBackground(theme.panel)
        self.warmup.setBrush(QColor(theme.field))
        self.warmup.setZValue(-10)
        self.crosshair.setPen(pg.mkPen(theme.muted, style=Qt.PenStyle.DotLine))
        for line in (self.target, self._limit):
            line.setPen(pg.mkPen(theme.bad, width=self.devicePixelRatioF(), style=Qt.PenStyle.DashLine))
            line.label.setColor(theme.bad)
            line.label.setFont(sized_font(11))
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setPen(pg.mkPen(None))
            self.plot.getAxis(side).setTickPen(theme.border)
            self.plot.getAxis(side).setTextPen(theme.muted)
            self.plot.getAxis(side).setZValue(-5)

    def release(self) -> None:
        """Deletes the plot, which would crash the interpreter if it were still alive at exit."""
        self.plot.getViewBox().sigResized.disconnect(self.fit_height)
        self.plot.setParent(None)  # the pointer must leave it while it is still whole
        self.plot.close()
        self.plot.deleteLater()  # it has no parent now that would delete it


def _move_line(line: pg.InfiniteLine, value: float, text: str) -> None:
    if (value, text) != (line.value(), line.label.format):
        line.setVisible(bool(value))
        line.setValue(value)
        line.label.setFormat(text)
