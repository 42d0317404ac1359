"""A tunable's row in a card: its name, a reset once it has been changed, and its control."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QLabel, QWidget

from edge_tuner.app.project.edits import current_value, default_value, is_edited, with_default
from edge_tuner.app.project.relevance import can_fold_away, why_switched_on, why_unused
from edge_tuner.app.project.splits import CoreSlider
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import (
    Card,
    ElidedLabel,
    button,
    column,
    label,
    row,
    set_tip,
    set_tone,
)
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import (
    ChoiceEditor,
    FileEditor,
    NumberEditor,
    ParagraphEditor,
    Slider,
    SwitchEditor,
    TextEditor,
)
from edge_tuner.kinds.settings import ALL_TUNABLES
from edge_tuner.schema.project.class_table import HEADROOM
from edge_tuner.schema.project.tunables import PATH, SHARE, Value

FORM_WIDTH = 280
CONTROL_HEIGHT = 24
_CONTROL_WIDTH = 92
_TEXT_WIDTH = 138
_EDITOR_PADDING = 24
_PARAGRAPH_HEIGHT = 56
_PARAGRAPHS = ("system_prompt",)


class _TunableRow(QWidget):
    """The name, reset button and tooltip that every tunable's row has."""

    def __init__(self, key: str, on_reset: Callable[[], object]) -> None:
        super().__init__()
        self.setObjectName(key)
        self.tunable = ALL_TUNABLES[key]
        self._name = ElidedLabel()
        self.reset = button("↺", "", on_reset, "quiet")
        self.reset.setAccessibleName(f"Reset {self.tunable.label}")
        self._described: object = None

    def describe(self, control: QWidget, name: str, default: str, why_disabled: str) -> None:
        """Updates the name and the tooltip. `default` is empty while the value is the default."""
        if self._described == (name, default, why_disabled):
            return
        self._described = name, default, why_disabled
        self._name.setText(name)
        self.reset.setVisible(bool(default))
        set_tip(self.reset, f"Reset to {default}.")
        set_tone(self._name, "unused" if why_disabled else "")
        enable_unless(control, why_disabled)
        control.setAccessibleName(name)
        set_tip(self, "\n".join(filter(None, (self.tunable.help, self.tunable.key, why_disabled))))


class SliderRow(_TunableRow):
    def __init__(
        self,
        key: str,
        document: ProjectDocument,
        on_edit: Callable[[int], object],
        on_reset: Callable[[], object],
    ) -> None:
        super().__init__(key, on_reset)
        self.slider = Slider(on_edit, document.set_dragging)
        self.reading = label(role="muted")
        self.reset.setFixedHeight(18)
        self._name.setFixedHeight(18)
        self.setLayout(
            column(row(self._name, self.reset, None, self.reading, spacing=2), self.slider, spacing=2)
        )

    def show_split(self, split: CoreSlider, default: str) -> None:
        self.slider.show_position(split.position, range(split.total + 1))
        self.reading.setText(split.reading)
        self.describe(self.slider, split.name, default if split.edited else "", split.why_fixed)


class EditorRow(_TunableRow):
    """A row with the editor that suits its tunable's type."""

    def __init__(
        self,
        key: str,
        on_edit: Callable[[Value], object],
        on_reset: Callable[[], object],
        on_error: Callable[[str], object],
    ) -> None:
        super().__init__(key, on_reset)
        tunable = self.tunable
        self.note: QLabel | None = None  # made when there is first something to say
        self.editor: ChoiceEditor | FileEditor | SwitchEditor | NumberEditor | TextEditor | ParagraphEditor
        if key in _PARAGRAPHS:
            self.editor = ParagraphEditor(tunable, on_edit, on_error)
            self.editor.setFixedHeight(_PARAGRAPH_HEIGHT)
            self._name.setFixedHeight(CONTROL_HEIGHT)
            self._lines = column(row(self._name, self.reset, None, spacing=2), self.editor, spacing=0)
            self.setLayout(self._lines)
            return
        if tunable.choices:
            self.editor = ChoiceEditor(tunable.choices, on_edit)
        elif tunable.unit == PATH:
            self.editor = FileEditor(tunable, on_edit)
        elif tunable.value_type in (str, tuple):
            self.editor = TextEditor(tunable, on_edit, on_error)
        elif tunable.value_type is bool:
            self.editor = SwitchEditor(on_edit)
        else:
            self.editor = NumberEditor(tunable, on_edit)
        if tunable.choices:
            self.editor.setMinimumWidth(_CONTROL_WIDTH)
        elif tunable.value_type is str:
            self.editor.setFixedWidth(_TEXT_WIDTH)
        else:
            words_width = self.fontMetrics().horizontalAdvance(tunable.lowest_means) + _EDITOR_PADDING
            self.editor.setFixedWidth(max(_CONTROL_WIDTH, words_width))
        self.editor.setFixedHeight(CONTROL_HEIGHT)
        self._lines = column(row(self._name, self.reset, None, self.editor, spacing=2), spacing=0)
        self.setLayout(self._lines)

    def show_note(self, text: str) -> None:
        """Says something under the row that must be seen without a tooltip."""
        if text and not self.note:
            self.note = label(role="small", wrap=True)
            self._lines.addWidget(self.note)
        if self.note:
            self.note.setText(text)
            self.note.setVisible(bool(text))


class TunableForm:
    """Adds a row for each tunable to a card, and binds the rows to the document.

    A page makes one for each card of settings, and calls `refresh` when the document changes.
    """

    def __init__(self, document: ProjectDocument, card: Card, *keys: str) -> None:
        self.rows: dict[str, EditorRow | SliderRow] = {key: self._make_row(document, key) for key in keys}
        self._document = document
        self._hardware_class = ""
        self.names: Mapping[str, str] = {}  # by key, in place of the tunables' own labels
        self.defaults: Mapping[str, Value] = {}  # by key, in place of the tunables' own
        self.foldable: set[str] = set()  # the keys that had no effect at the last refresh, and may be hidden
        card.add(*self.rows.values())

    def refresh(self, hardware_class: str = "", *, lock_unused: bool = True) -> None:
        setup = self._document.setup
        self._hardware_class = hardware_class or setup.hardware_class
        is_own_class = self._hardware_class == setup.hardware_class
        reasons = {key: why_unused(setup, key) if is_own_class else "" for key in self.rows}
        self.foldable = {key for key, reason in reasons.items() if reason and can_fold_away(setup, key)}
        for key, field in self.rows.items():
            tunable = field.tunable
            default = self.defaults.get(key, default_value(self._hardware_class, key))
            value = current_value(setup.project, self._hardware_class, key)
            is_changed = (
                value != default
                if key in self.defaults
                else is_edited(setup.project, self._hardware_class, key)
            )
            if key == HEADROOM and is_own_class:
                value = setup.inputs.constants.headroom_bytes  # Services in one memory have the same.
            if isinstance(field, SliderRow):
                assert isinstance(value, float)
                field.slider.show_position(
                    round(value * 100), range(round(tunable.low * 100), round(tunable.high * 100) + 1)
                )
                field.reading.setText(tunable.show(value))
            else:
                overruled = why_switched_on(setup, key) if is_own_class else ""
                field.show_note(overruled)
                field.editor.show_value(True if overruled and lock_unused else value)
            field.describe(
                field.slider if isinstance(field, SliderRow) else field.editor,
                self.names.get(key) or tunable.label_for(setup.task),
                tunable.show(default) if is_changed else "",
                reasons[key] if lock_unused else "",
            )

    def _make_row(self, document: ProjectDocument, key: str) -> EditorRow | SliderRow:
        def edit(value: Value) -> None:
            document.edit(self._hardware_class, **{key: value})

        def reset() -> None:
            if key in self.defaults:
                edit(self.defaults[key])
                return
            document.change(
                with_default(document.project, self._hardware_class or document.setup.hardware_class, key)
            )

        if ALL_TUNABLES[key].unit == SHARE:
            return SliderRow(key, document, lambda percent: edit(percent / 100), reset)
        return EditorRow(key, edit, reset, document.failed.emit)
