"""The small signs that say where a figure came from, in the table, the chart and the details alike."""

from functools import cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPen, QPixmap

from edge_tuner.gui.shell.theme import colors

MARK_PX = 10
BASIS_SIGNS = {"measured": "●", "predicted": "◐", "assumed": "○"}

_SHARPNESS = 4  # enough for any screen's scale
_DEGREE = 16  # Qt's angles count sixteenths


def mark_icon(mark: str) -> QIcon:
    """Returns the sign of a basis, or a tick for any other mark. A blank one keeps figures aligned."""
    theme = colors()
    return _icon(mark, theme.muted if mark in ("predicted", "assumed") else theme.good)


def paint_basis(painter: QPainter, centre: QPointF, radius: float, basis: str, color: QColor) -> None:
    box = QRectF(centre.x() - radius, centre.y() - radius, 2 * radius, 2 * radius)
    painter.setPen(QPen(color, radius / 3))
    painter.setBrush(color if basis == "measured" else Qt.BrushStyle.NoBrush)
    painter.drawEllipse(box)
    if basis == "predicted":
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        painter.drawPie(box, 90 * _DEGREE, 180 * _DEGREE)


@cache
def _icon(mark: str, color: str) -> QIcon:
    pixmap = QPixmap(MARK_PX * _SHARPNESS, MARK_PX * _SHARPNESS)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(_SHARPNESS, _SHARPNESS)
        if mark in BASIS_SIGNS:
            paint_basis(painter, QPointF(MARK_PX / 2, MARK_PX / 2), 3, mark, QColor(color))
        elif mark:
            painter.setPen(QPen(QColor(color), 1.6))
            painter.drawPolyline([QPointF(1.5, 5.5), QPointF(4, 8), QPointF(8.8, 2.2)])
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # or Qt tints it
    return icon
