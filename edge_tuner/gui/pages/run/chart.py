"""One plot of the Run page."""

import math

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

# isort: split
import pyqtgraph as pg  # after PySide6, or it would choose PyQt6 where both are installed

from edge_tuner.gui.theme import colors, sized_font
from edge_tuner.gui.widgets.basics import ElidedLabel, column, label, row
from edge_tuner.results.series import Curve, Floats

MOST_DOTS = 4000
_THIN_ABOVE = 600  # points: a wide, antialiased pen costs twenty times as much
_FOOT_PX = 10  # below zero, for its label
_EMPTY = np.array([])


class _Axis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, orientation: str, suffix: str = "", least_step: float = 0) -> None:
        super().__init__(orientation, maxTickLength=0)
        self._suffix, self._least_step = suffix, least_step
        self.setStyle(
            tickFont=sized_font(11),
            maxTextLevel=0,
            maxTickLevel=0,
            tickTextOffset=6,
            hideOverlappingLabels=False,
        )
        self.enableAutoSIPrefix(False)

    def tickSpacing(self, low: float, high: float, pixels: float) -> list[tuple[float, float]]:
        """The smallest round step that leaves each label its room."""
        room = 90 if self.orientation == "bottom" else 24
        least = max(self._least_step, abs(high - low) * room / max(1, pixels), 1e-6)
        power = 10 ** math.floor(math.log10(least))
        return [(next(step * power for step in (1, 2, 5, 10) if step * power >= least), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{round(value, 6) + 0:,.8g}{self._suffix}" for value in values]


class Chart(QWidget):
    """One plot under its title, with a curve or a set of dots for each engine."""

    def __init__(self, title: str, *, least_top: float, dots: bool = False, counts: bool = False) -> None:
        super().__init__()
        self.items: list[pg.PlotDataItem] = []
        self.curves: list[Curve] = []
        self._dots, self._counts, self._least_top = dots, counts, least_top
        self.plot = pg.PlotWidget(
            axisItems={"left": _Axis("left", least_step=int(counts)), "bottom": _Axis("bottom", " s")},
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
        self.warmup = pg.LinearRegionItem((0, 0), movable=False, pen=pg.mkPen(None))
        self.crosshair = pg.InfiniteLine()
        self.crosshair.hide()
        for item in (self.warmup, self.crosshair):
            self.plot.addItem(item)
        self.readout = ElidedLabel("small", Qt.AlignmentFlag.AlignRight)
        self.heading = row(label(title, "title"), self.readout)
        self.heading.setStretch(1, 1)
        self.setLayout(column(self.heading, self.plot, spacing=2))

    def show_curves(self, curves: list[Curve]) -> None:
        self.curves = curves
        while len(self.items) < len(curves):
            self.items.append(pg.ScatterPlotItem(size=6, pen=None) if self._dots else pg.PlotCurveItem())
            self.plot.addItem(self.items[-1])
        for index, item in enumerate(self.items):
            x, y = curves[index] if index < len(curves) else (_EMPTY, _EMPTY)
            color = colors().engine(index)
            if self._dots:
                item.setData(*self._thinned(x, y), brush=color, pen=None)
            else:
                item.setPos(0, 0.05 * index * self._counts)  # so that equal counts do not hide each other
                fine = len(x) <= _THIN_ABOVE
                item.setData(x, y, pen=pg.mkPen(color, width=1.6 if fine else 1), antialias=fine)

    def fit_height(self, at_least: float = 0) -> None:
        """To what is in view."""
        start, end = self.plot.viewRange()[0]
        tops = [at_least, self._least_top]
        for x, y in self.curves:
            seen = (x >= start) & (x <= end)
            if not self._dots:  # a line that crosses the view has its corner before it
                seen[:-1] |= x[1:] >= start
                seen &= x <= end
            tops.append(y[seen].max(initial=0))
        top = 1.12 * max(tops)
        self.plot.setYRange(-top * _FOOT_PX / max(30, self.plot.getViewBox().height()), top, padding=0)

    def restyle(self) -> None:
        theme = colors()
        self.plot.setBackground(theme.panel)
        self.warmup.setBrush(QColor(theme.field))
        self.warmup.setZValue(-10)
        self.crosshair.setPen(pg.mkPen(theme.muted, style=Qt.PenStyle.DotLine))
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setPen(pg.mkPen(None))
            self.plot.getAxis(side).setTickPen(theme.border)
            self.plot.getAxis(side).setTextPen(theme.muted)
            self.plot.getAxis(side).setZValue(-5)

    def _thinned(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Of too many dots in view, an even sample and the slowest, since the tail is what matters."""
        start, end = self.plot.viewRange()[0]
        kept = np.flatnonzero((x >= start) & (x <= end))
        if len(kept) > MOST_DOTS:
            slowest = kept[np.argsort(y[kept])[-MOST_DOTS // 4 :]]
            kept = np.union1d(slowest, kept[:: len(kept) // MOST_DOTS + 1])
        return x[kept], y[kept]
