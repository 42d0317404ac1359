"""Ways to show notices that move nothing else when they come and go."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QGraphicsDropShadowEffect,
    QGridLayout,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    ElidedLabel,
    button,
    column,
    label,
    row,
    set_tip,
    set_tone,
)
from edge_tuner.gui.widgets.notices import SIGNS, Notice, NoticeAction, NoticeArea

_LINE_HEIGHT = 30
_SHADOW = QColor(0, 0, 0, 110)


def with_floating(
    content: QWidget, areas: Sequence[NoticeArea], edge: Qt.AlignmentFlag, left_margin: int = GAP
) -> QGridLayout:
    """Returns a layout in which the notices float over the content, at its top or its bottom edge."""
    floating = column(None, *areas, None, spacing=6)
    floating.setContentsMargins(left_margin, GAP, GAP, GAP)
    for area in areas:
        area.setProperty("floats", True)
        shadow = QGraphicsDropShadowEffect(area)
        shadow.setBlurRadius(2 * GAP)
        shadow.setOffset(0, 3)
        shadow.setColor(_SHADOW)
        area.setGraphicsEffect(shadow)
    layout = QGridLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(content, 0, 0)
    layout.addLayout(floating, 0, 0)  # Widgets that are added later are drawn on top.
    float_at(layout, edge)
    return layout


def float_at(layout: QGridLayout, edge: Qt.AlignmentFlag) -> None:
    """Moves the notices of a layout that `with_floating` made to its top or its bottom edge."""
    floating = layout.itemAt(1)
    assert isinstance(floating, QVBoxLayout)
    is_at_bottom = edge == Qt.AlignmentFlag.AlignBottom
    floating.setStretch(0, int(is_at_bottom))
    floating.setStretch(floating.count() - 1, int(not is_at_bottom))


class NoticeLine(QFrame):
    """Shows notices in one line of a fixed height, which is there even when there are none.

    More shows them whole in `unfolded`, which the page lets float over what is below. A new error
    unfolds by itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.setFixedHeight(_LINE_HEIGHT)
        self.notices: Sequence[Notice] = ()
        self.unfolded = NoticeArea()
        self.text = ElidedLabel()
        self.more = button("More", "Show or hide the whole text.", self._fold, "quiet")
        self.more.setCheckable(True)
        self._sign = label()
        self._actions: Sequence[NoticeAction] = ()
        self._buttons: list[QPushButton] = []
        self._button_row = row()
        layout = row(self._sign, self.text, self.more, self._button_row, spacing=8)
        layout.setStretchFactor(self.text, 1)
        layout.setContentsMargins(12, 0, 4, 0)
        self.setLayout(layout)

    def show_notices(self, notices: Sequence[Notice], otherwise: str = "") -> None:
        """The first notice gives the line its tone. `otherwise` is what the line says if there is none."""
        if _errors(notices) != _errors(self.notices):
            self.more.setChecked(bool(_errors(notices)))
        self.notices = notices
        tone = notices[0].tone if notices else "plain"
        for widget in (self, self._sign):
            set_tone(widget, tone)
        set_tone(self.text, tone if notices else "unused")
        self._sign.setText(SIGNS[tone])
        whole = " ".join(notice.text for notice in notices)
        self.text.setText(" ".join(whole.split()) or otherwise)
        set_tip(self.text, whole)
        self._show_actions([action for notice in notices for action in notice.actions])
        self._fold()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fold()

    def _show_actions(self, actions: Sequence[NoticeAction]) -> None:
        is_same = [action.text for action in actions] == [action.text for action in self._actions]
        self._actions = actions
        if is_same:
            return
        for old in self._buttons:
            self._button_row.removeWidget(old)
            old.hide()
            old.deleteLater()
        self._buttons = [
            button(action.text, f"{action.text}.", partial(self._run_action, index), "slim")
            for index, action in enumerate(actions)
        ]
        for new in self._buttons:
            self._button_row.addWidget(new)
            new.show()

    def _run_action(self, index: int) -> None:
        self._actions[index].run()

    def _fold(self) -> None:
        """Offers More only for a text that is cut off."""
        layout = self.layout()
        assert layout
        more_width = 0 if self.more.isHidden() else self.more.sizeHint().width() + layout.spacing()
        is_cut = bool(self.notices) and layout.sizeHint().width() - more_width > self.width()
        is_unfolded = is_cut and self.more.isChecked()
        self.more.setVisible(is_cut)
        self.more.setText("Less" if is_unfolded else "More")
        whole = [Notice(notice.tone, notice.text) for notice in self.notices]
        self.unfolded.show_notices(whole if is_unfolded else [])


def _errors(notices: Sequence[Notice]) -> list[str]:
    return [notice.text for notice in notices if notice.tone == "bad"]
