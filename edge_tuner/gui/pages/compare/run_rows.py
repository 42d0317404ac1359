"""How a stored run looks in the Compare page's list."""

from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QTextLayout, QTextOption
from PySide6.QtWidgets import QListWidget, QStyledItemDelegate, QStyleOptionViewItem

from edge_tuner.gui.shell.theme import ON_ENGINE, colors, sized_font
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.stored import ListedRun
from edge_tuner.results.wording import listing_row

LINES_ROLE = Qt.ItemDataRole.UserRole
SIDE_ROLE = Qt.ItemDataRole.UserRole + 1  # the place of a compared run's set-up among the sides

_Index = QModelIndex | QPersistentModelIndex
_LEFT_PX = 26  # for the tick box
_RIGHT_PX = 26  # for the letter
_PADDING_PX = 7
_LEADING_PX = 2
_LETTER_PX = 18
_NOTE_CHARS = 120


class RunLines(NamedTuple):
    """A run's texts in the list, from the top."""

    title: str
    setup: str
    folder: str  # unless that is its title
    workload: str
    outcome: str
    note: str

    @classmethod
    def of(cls, run: ListedRun) -> "RunLines":
        folder_name, setup, workload, done, headline, state = listing_row(run)
        has_headline = state == "finished" and MEASURES[run.info.task].headline
        outcome = f"p95 {headline}" if has_headline else state
        note = " ".join(run.label.note.split())
        return cls(
            run.name,
            setup,
            folder_name if run.label.name else "",
            workload,
            outcome if done == "–" else f"{outcome} · {done} completed",
            note if len(note) <= _NOTE_CHARS else f"{note[:_NOTE_CHARS].rstrip()}…",
        )


class RunRowDelegate(QStyledItemDelegate):
    """Wraps a row's lines and never cuts them, since two runs often differ only at a line's end."""

    def __init__(self, view: QListWidget) -> None:
        super().__init__(view)
        self._view = view

    def initStyleOption(self, option: QStyleOptionViewItem, index: _Index) -> None:  # noqa: N802 (Qt's name)
        super().initStyleOption(option, index)
        # The item's own text is for screen readers.
        option.text = ""  # type: ignore[attr-defined, unused-ignore]

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        height = sum(layout.boundingRect().height() + _LEADING_PX for layout, _ in self.lines_of(index))
        return QSize(1, round(height) + 2 * _PADDING_PX)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        super().paint(painter, option, index)
        area = QRectF(option.rect)  # type: ignore[attr-defined, unused-ignore]
        painter.save()
        rest = area.adjusted(_LEFT_PX, _PADDING_PX, 0, 0)
        for layout, shade in self.lines_of(index):
            painter.setPen(QColor(shade))
            layout.draw(painter, rest.topLeft())
            rest.adjust(0, layout.boundingRect().height() + _LEADING_PX, 0, 0)
        if (side := index.data(SIDE_ROLE)) is not None:
            corner = area.right() - _LETTER_PX - 4, area.top() + _PADDING_PX
            _paint_letter(painter, QRectF(*corner, _LETTER_PX, _LETTER_PX), side)
        painter.restore()

    def lines_of(self, index: _Index) -> list[tuple[QTextLayout, str]]:
        """Returns each text of a row as it is laid out, with its colour."""
        title, setup, folder, workload, outcome, note = index.data(LINES_ROLE)
        theme = colors()
        width = self._view.viewport().width() - _LEFT_PX - 4
        plain = sized_font(12)
        slanted = sized_font(12)
        slanted.setItalic(True)
        lines = (
            (title, sized_font(13, bold=True), width - _RIGHT_PX, theme.text),
            (setup, plain, width, theme.text),
            (folder, plain, width, theme.muted),
            (workload, plain, width, theme.muted),
            (outcome, plain, width, theme.muted),
            (note, slanted, width, theme.text),
        )
        return [(_wrapped(text, font, room), shade) for text, font, room, shade in lines if text]


def _wrapped(text: str, font: QFont, width: int) -> QTextLayout:
    layout = QTextLayout(text, font)
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    layout.setTextOption(option)
    layout.beginLayout()
    height = 0.0
    while (line := layout.createLine()).isValid():
        line.setLineWidth(max(40, width))
        line.setPosition(QPointF(0, height))
        height += line.height()
    layout.endLayout()
    return layout


def _paint_letter(painter: QPainter, area: QRectF, side: int) -> None:
    """The letter has the colour of its set-up's curve."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colors().engine(side))
    painter.drawRoundedRect(area, 5, 5)
    painter.setPen(QColor(ON_ENGINE))
    painter.setFont(sized_font(12, bold=True))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, chr(ord("A") + side))
