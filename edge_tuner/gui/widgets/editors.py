"""The control for each type of tunable. Each tells only of changes that the user made."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import QEvent, QLocale, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QKeySequence, QPaintEvent, QValidator, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QSlider,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.widgets.building_blocks import is_tip_request, no_mnemonic, show_whole_text
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.tunables import BYTES, BYTES_PER_S, Tunable, Value
from edge_tuner.schema.units import format_cpus, parse_size

OnEdit = Callable[[Value], object]

_POPUP_PADDING = 24


def _takes_wheel(control: QWidget, event: QWheelEvent) -> bool:
    """Passes the event on unless the control has the focus, so that scrolling past it changes nothing."""
    if not control.hasFocus():
        event.ignore()
    return control.hasFocus()


class NumberEditor(QDoubleSpinBox):
    """Edits a number in the unit that is shown, and reports it in the unit that is stored."""

    def __init__(self, tunable: Tunable, on_edit: OnEdit) -> None:
        super().__init__()
        self._is_integer = tunable.value_type is int and tunable.display_scale == 1
        self._is_size = tunable.unit in (BYTES, BYTES_PER_S)
        self._scale = tunable.display_scale
        self._lowest_means = tunable.lowest_means
        self.setLocale(QLocale(QLocale.Language.English))  # as every other number in the window
        self.setDecimals(0 if self._is_integer else 3)
        self.setRange(tunable.low / self._scale, tunable.high / self._scale)
        self.setSingleStep(_step(tunable))
        self.setSuffix(tunable.suffix)
        self.setSpecialValueText(tunable.lowest_means)
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCorrectionMode(QDoubleSpinBox.CorrectionMode.CorrectToNearestValue)
        self.setKeyboardTracking(False)  # "4" on the way to "4096" is no edit
        as_stored = round if tunable.value_type is int else float
        self.valueChanged.connect(lambda shown: on_edit(as_stored(shown * self._scale)))

    def show_value(self, value: Value) -> None:
        assert isinstance(value, int | float)
        if round(value / self._scale, self.decimals()) != self.value():
            with QSignalBlocker(self):
                self.setValue(value / self._scale)

    def textFromValue(self, value: float) -> str:
        return f"{value:,.0f}" if self._is_integer else f"{value:.10g}"

    def valueFromText(self, text: str) -> float:
        number = self._parse_number(text)
        return self.value() if number is None else min(self.maximum(), max(self.minimum(), number))

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        state = (
            QValidator.State.Intermediate if self._parse_number(text) is None else QValidator.State.Acceptable
        )
        return state, text, position

    def _parse_number(self, text: str) -> float | None:
        """Parses typed text. A comma before three digits groups them, and any other is a decimal point."""
        if text and text == self._lowest_means:
            return self.minimum()
        typed = re.sub(
            r"(?<=[1-9]),(?=\d{3}(?!\d))|(?<=\d\d),(?=\d{3}(?!\d))", "", text.removesuffix(self.suffix())
        )
        digits = typed.replace(" ", "").replace(",", ".")
        if digits.replace(".", "", 1).isdecimal():
            return float(digits)
        try:
            return parse_size(digits) / self._scale if self._is_size else None
        except ValueError:
            return None

    def event(self, event: QEvent) -> bool:
        undoing = isinstance(event, QKeyEvent) and any(map(event.matches, _HISTORY_KEYS))
        if undoing and event.type() == QEvent.Type.ShortcutOverride:
            return False  # the project's undo, not the text box's
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if _takes_wheel(self, event):
            super().wheelEvent(event)


_HISTORY_KEYS = (QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo)


def _step(tunable: Tunable) -> float:
    if tunable.unit == "tok":
        return 128 if tunable.low > 1 else 8
    return {"bytes": 0.25, "bytes/s": 0.1, "×": 0.1, "ms": 10}.get(tunable.unit, 1)


class ChoiceEditor(QComboBox):
    """A drop-down list of values with their labels. Pages also use it for choices that are no tunables."""

    def __init__(self, choices: Mapping[str, str], on_edit: Callable[[str], object], role: str = "") -> None:
        super().__init__()
        self.setProperty("role", role)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._choices: Mapping[str, str] = {}
        self.set_choices(choices)
        self.currentIndexChanged.connect(lambda: on_edit(self.currentData()))
        self.currentIndexChanged.connect(self.updateGeometry)

    def set_choices(self, choices: Mapping[str, str]) -> None:
        if choices != self._choices:
            self._choices = choices
            chosen = self.currentData()
            with QSignalBlocker(self):
                self.clear()
                for value, text in choices.items():
                    self.addItem(text, value)
                self.setCurrentIndex(max(0, self.findData(chosen)))
            self.updateGeometry()

    def show_value(self, value: Value) -> None:
        if (index := self.findData(value)) != self.currentIndex():  # or its whole column is laid out again
            with QSignalBlocker(self):
                self.setCurrentIndex(index)
            self.updateGeometry()

    def sizeHint(self) -> QSize:
        """Shrinks an editor that has a role to its text: it has no box, so its arrow must follow the text."""
        size = super().sizeHint()
        if self.property("role") and self._choices:
            width_of = self.fontMetrics().horizontalAdvance
            unused = max(map(width_of, self._choices.values())) - width_of(self.currentText())
            size.setWidth(size.width() - unused)
        return size

    def minimumSizeHint(self) -> QSize:
        return super().minimumSizeHint().boundedTo(self.sizeHint())

    def showPopup(self) -> None:  # noqa: N802 (Qt's name)
        widest = self.view().sizeHintForColumn(0) + _POPUP_PADDING
        self.view().setMinimumWidth(min(widest, self.window().width() // 2))
        super().showPopup()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Ends a text that is too long with an ellipsis, where Qt would cut it off."""
        option = self._style_option()
        option.currentText = self._shown_text()  # type: ignore[attr-defined, unused-ignore]
        with (painter := QStylePainter(self)):
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def event(self, event: QEvent) -> bool:
        if is_tip_request(event) and self._shown_text() != self.currentText():
            return show_whole_text(self, event, self.currentText())
        return super().event(event)

    def _style_option(self) -> QStyleOptionComboBox:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        return option

    def _shown_text(self) -> str:
        box = QStyle.ComplexControl.CC_ComboBox
        field = QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(box, self._style_option(), field, self).width()
        return self.fontMetrics().elidedText(self.currentText(), Qt.TextElideMode.ElideRight, room)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if _takes_wheel(self, event):
            super().wheelEvent(event)


class TextEditor(QLineEdit):
    """Edits a text or a list of CPUs. The edit is parsed and reported when typing ends."""

    def __init__(self, tunable: Tunable, on_edit: OnEdit, on_error: Callable[[str], object]) -> None:
        super().__init__()
        self._tunable = tunable
        self._on_edit = on_edit
        self._on_error = on_error
        self.setPlaceholderText(tunable.lowest_means)
        self.editingFinished.connect(self.commit)

    def commit(self) -> None:
        if self.isModified():
            self.setModified(False)
            typed = self.text()
            try:
                self._on_edit(self._tunable.parse(typed))
            except BadInputError as error:
                self._on_error(str(error))
            if not self.text():
                self.setText(typed)  # what was refused stays, to be mended

    def show_value(self, value: Value) -> None:
        text = format_cpus(value) if isinstance(value, tuple) else str(value)
        if text != self.text() and not self.isModified():
            self.setText(text)


class ParagraphEditor(QPlainTextEdit):
    """Edits a text of a few sentences, wrapped. Return or leaving it ends the typing."""

    def __init__(self, tunable: Tunable, on_edit: OnEdit, on_error: Callable[[str], object]) -> None:
        super().__init__()
        self._tunable = tunable
        self._on_edit = on_edit
        self._on_error = on_error
        self.setProperty("role", "field")
        self.setTabChangesFocus(True)
        self.setPlaceholderText(tunable.lowest_means)

    def commit(self) -> None:
        if self.document().isModified():
            self.document().setModified(False)
            try:
                self._on_edit(self._tunable.parse(" ".join(self.toPlainText().split())))
            except BadInputError as error:
                self.document().setModified(True)  # what was refused stays, to be mended
                self._on_error(str(error))

    def show_value(self, value: Value) -> None:
        if value != self.toPlainText() and not self.document().isModified():
            self.setPlainText(str(value))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.commit()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.commit()


class FileEditor(QPushButton):
    def __init__(self, tunable: Tunable, on_edit: OnEdit) -> None:
        super().__init__()
        self.setProperty("role", "switch")
        self._title = tunable.label
        self._on_edit = on_edit
        self.clicked.connect(self._choose)

    def _choose(self) -> None:
        if path := questions.choose_file(self, self._title):
            self._on_edit(str(path))

    def show_value(self, value: Value) -> None:
        name = Path(str(value)).name or "Choose…"
        self.setText(
            no_mnemonic(self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, self.width() - 20))
        )


class SwitchEditor(QPushButton):
    def __init__(self, on_edit: OnEdit) -> None:
        super().__init__()
        self.setProperty("role", "switch")
        self.setCheckable(True)
        self.clicked.connect(lambda: on_edit(self.isChecked()))

    def show_value(self, value: Value) -> None:
        self.setChecked(bool(value))
        self.setText("on" if value else "off")


class Slider(QSlider):
    def __init__(self, on_edit: Callable[[int], object], on_drag: Callable[[bool], object]) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setPageStep(1)
        self.valueChanged.connect(on_edit)
        self.sliderPressed.connect(lambda: on_drag(True))
        self.sliderReleased.connect(lambda: on_drag(False))

    def show_position(self, position: int, possible: range) -> None:
        with QSignalBlocker(self):
            self.setRange(possible[0], possible[-1])
            self.setValue(position)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if _takes_wheel(self, event):
            super().wheelEvent(event)
