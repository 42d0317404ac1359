"""A small chart of dots that can be clicked. It does without pyqtgraph, which is slow to load."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from edge_tuner.gui.pages.models.marks import paint_basis
from edge_tuner.gui.shell.theme import colors, sized_font
from edge_tuner.gui.widgets.building_blocks import as_tip
from edge_tuner.gui.widgets.ticks import round_step

_LEFT_PX = 44
_TOP_PX = 24
_RIGHT_PX = 10
_FOOT_PX = 34
_LINE_PX = 14
_RADIUS_PX = 3.5
_REACH_PX = 12  # of a click
_MOST_TICKS = 4


class Dot(NamedTuple):
    key: str
    x: float
    y: float
    label: str
    tip: str
    basis: str
    tone: str  # the name of a colour of the theme


class Plot(NamedTuple):
    dots: Sequence[Dot] = ()
    x_title: str = ""
    y_title: str = ""
    is_loss: bool = False  # Its y begins with 0 at the top. Otherwise both axes are logarithmic.
    is_joined: bool = False
    emptiness: str = ""  # shown without dots


class _Scale(NamedTuple):
    low: float
    high: float
    ticks: list[float]
    transform: Callable[[float], float]

    def share(self, value: float) -> float:
        low = self.transform(self.low)
        return (self.transform(value) - low) / (self.transform(self.high) - low)


def _linear(low: float, high: float) -> _Scale:
    step = round_step((high - low) / _MOST_TICKS)
    ticks = [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return _Scale(low, high, ticks, float)


def _around(values: Sequence[float]) -> _Scale:
    margin = max(0.15 * (max(values) - min(values)), 0.05 * max(values))
    return _linear(max(0, min(values) - margin), max(values) + margin)


def _logarithmic(values: Sequence[float]) -> _Scale:
    low = min(values) / 1.4
    high = max(values) * 1.4
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for digits in ((1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for digit in digits if low <= (tick := digit * 10.0**power) <= high]
        if len(ticks) <= _MOST_TICKS + 1:
            break
    return _Scale(low, high, ticks, math.log10)


class Scatter(QWidget):
    """Draws a `Plot`, and rings the selected dot. The table offers the same choice to the keyboard."""

    picked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.plot = Plot()
        self.selected = ""
        self.setMinimumHeight(_TOP_PX + _FOOT_PX + 30)

    def show_plot(self, plot: Plot, selected: str) -> None:
        if (plot, selected) != (self.plot, self.selected):
            self.plot = plot
            self.selected = selected
            self.setAccessibleName(plot.emptiness or f"{plot.y_title} against {plot.x_title}")
            self.update()

    def places(self) -> dict[str, QPointF]:
        if not self.plot.dots:
            return {}
        across, up = self._scales()
        return {dot.key: QPointF(self._x(across, dot.x), self._y(up, dot.y)) for dot in self.plot.dots}

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setFont(sized_font(11))
            painter.setPen(colors().muted)
            if not self.plot.dots:
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.plot.emptiness)
                return
            self._paint_axes(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            places = self.places()
            self._paint_dots(painter, places)
            self._paint_labels(painter, places)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if dot := self._dot_at(event.position()):
            self.picked.emit(dot.key)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            dot = self._dot_at(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), as_tip(dot.tip if dot else ""), self)
            return True
        return super().event(event)

    @property
    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_LEFT_PX, _TOP_PX, -_RIGHT_PX, -_FOOT_PX)

    def _scales(self) -> tuple[_Scale, _Scale]:
        xs = [dot.x for dot in self.plot.dots]
        ys = [dot.y for dot in self.plot.dots]
        if self.plot.is_loss:
            return _around(xs), _linear(0, 1.12 * max(*ys, 0.001))
        return _logarithmic(xs), _logarithmic(ys)

    def _x(self, scale: _Scale, value: float) -> float:
        return self._area.left() + self._area.width() * scale.share(value)

    def _y(self, scale: _Scale, value: float) -> float:
        share = scale.share(value)
        return self._area.top() + self._area.height() * (share if self.plot.is_loss else 1 - share)

    def _dot_at(self, position: QPointF) -> Dot | None:
        distances = {key: QLineF(place, position).length() for key, place in self.places().items()}
        near = (dot for dot in self.plot.dots if distances[dot.key] <= _REACH_PX)
        return min(near, key=lambda dot: distances[dot.key], default=None)

    def _paint_axes(self, painter: QPainter) -> None:
        area = self._area
        across, up = self._scales()
        painter.drawText(QRectF(0, 0, self.width(), _LINE_PX), self.plot.y_title)
        foot = QRectF(0, self.height() - _LINE_PX, self.width(), _LINE_PX)
        painter.drawText(foot, Qt.AlignmentFlag.AlignRight, self.plot.x_title)
        for tick in across.ticks:
            box = QRectF(self._x(across, tick) - 30, area.bottom() + 4, 60, _LINE_PX)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, f"{tick:,.6g}")
        for tick in up.ticks:
            y = round(self._y(up, tick))
            painter.setPen(colors().border)
            painter.drawLine(QLineF(area.left(), y, area.right(), y))
            painter.setPen(colors().muted)
            box = QRectF(-20, y - _LINE_PX / 2, _LEFT_PX + 16, _LINE_PX)
            painter.drawText(box, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, f"{tick:,.6g}")

    def _paint_dots(self, painter: QPainter, places: dict[str, QPointF]) -> None:
        theme = colors()
        if self.plot.is_joined:
            painter.setPen(QPen(QColor(theme.outline), 1.2))
            painter.drawPolyline(list(places.values()))
        for dot in self.plot.dots:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.panel))
            painter.drawEllipse(places[dot.key], _RADIUS_PX, _RADIUS_PX)
            paint_basis(painter, places[dot.key], _RADIUS_PX, dot.basis, QColor(getattr(theme, dot.tone)))
        if self.selected in places:
            painter.setPen(QPen(QColor(theme.text), 1.4))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(places[self.selected], 2 * _RADIUS_PX, 2 * _RADIUS_PX)

    def _paint_labels(self, painter: QPainter, places: dict[str, QPointF]) -> None:
        """Each label takes the first free side of its dot, or is left out. The selected one always shows."""
        room = self._area.adjusted(0, -_LINE_PX / 2, _RIGHT_PX, 4)
        taken = [QRectF(place.x() - 4, place.y() - 4, 8, 8) for place in places.values()]
        for dot in sorted(self.plot.dots, key=lambda dot: dot.key != self.selected):
            text = painter.fontMetrics().elidedText(dot.label, Qt.TextElideMode.ElideRight, 130)
            boxes = label_boxes(places[dot.key], painter.fontMetrics().horizontalAdvance(text) + 1, room)
            free = [box for box in boxes if not any(map(box.intersects, taken))]
            is_selected = dot.key == self.selected
            if box_found := next(iter(free or (boxes if is_selected else ())), None):
                taken.append(box_found)
                if box_found in free:
                    painter.fillRect(box_found.adjusted(0, 1, 0, -1), QColor(colors().panel))
                painter.setPen(colors().text if is_selected else colors().muted)
                painter.drawText(box_found, Qt.AlignmentFlag.AlignCenter, text)


def label_boxes(place: QPointF, width: float, room: QRectF) -> list[QRectF]:
    """Returns where a dot's label may stand within the room: to its right or left, below it, or above it."""
    centred = QRectF(-width / 2, -_LINE_PX / 2, width, _LINE_PX).translated(place)
    aside = width / 2 + 2.6 * _RADIUS_PX
    inner = room.adjusted(1, 0, -1, 0)  # so that rounding cannot put a moved box outside
    inwards = max(0, inner.left() - centred.left()) - max(0, centred.right() - inner.right())
    shifts = ((aside, 0), (-aside, 0), (inwards, _LINE_PX), (inwards, -_LINE_PX))
    return [box for shift in shifts if room.contains(box := centred.translated(*shift))]
