"""The Plan page's left column: the CPU split, the class table and how the plan is fitted."""

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox

from edge_tuner.app.project.edits import default_value
from edge_tuner.app.project.relevance import why_unused
from edge_tuner.app.project.splits import SLIDERS, CoreSlider
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, button, label, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tunable_form import SliderRow, TunableForm
from edge_tuner.kinds.settings import ENGINE_TUNABLES, own_tunables
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES
from edge_tuner.schema.project.project import CONSTANTS
from edge_tuner.schema.units import count_of

_SPLITS = ("cpu_share_engine0", "cpu_share_stage0")
_FITTING = (
    "rules",
    "gpu_layers",
    "kv_dtype",
    "dtype",
    *ENGINE_TUNABLES,
    "speculation",
    "draft_model",
    "max_num_batched_tokens",
    "prefix_cache_bytes",
    "gpus",
    "gpu_backend",
    "pin_max_num_seqs",
    "extra_flags",
)


class SplitCard(Card):
    """Sets the number of engines, and how they and their stages share the cores."""

    def __init__(self, document: ProjectDocument) -> None:
        self._title = ElidedLabel("title")
        super().__init__(self._title)
        self._document = document
        self._splits: dict[str, CoreSlider] = {}
        self.form = TunableForm(document, self, "engines")
        self.sliders = {key: self._make_slider(key) for key in SLIDERS}
        self.add(*self.sliders.values())

    def refresh(self) -> None:
        service = self._document.service
        self._title.setText(f"Engines of {service}" if service else "Engines and CPU split")
        self.form.refresh()
        for key, row in self.sliders.items():
            split = self._splits[key] = SLIDERS[key](self._document.setup)
            row.show_split(split, row.tunable.show(default_value(self._document.setup.hardware_class, key)))
        for key in _SPLITS:
            self.sliders[key].setHidden(bool(why_unused(self._document.setup, key)))

    def _make_slider(self, key: str) -> SliderRow:
        document = self._document

        def reset() -> None:
            keys = self._splits[key].values_at(self._splits[key].position)
            document.edit("", **{name: default_value(document.setup.hardware_class, name) for name in keys})

        def move(position: int) -> None:
            split = self._splits[key]
            nearest = split.nearest(position)
            if nearest == split.position:
                self.refresh()  # back from beyond the end
            else:
                document.edit("", **split.values_at(nearest))

        return SliderRow(key, document, move, reset)


class ClassTableCard(Card):
    """Edits the constants of one hardware class, which is the device's own at first."""

    def __init__(self, document: ProjectDocument) -> None:
        self.classes = ChoiceEditor(
            {name: name for name in HARDWARE_CLASSES}, lambda _: self.refresh(), "quiet"
        )
        self.reset = button(
            "Reset", "Put this class's constants back to the bundled values.", self._reset, "quiet"
        )
        super().__init__("Class table", self.classes, self.reset)
        self._document = document
        self._device_class = ""
        self.classes.setMinimumWidth(56)  # it gives way in a wide font
        self.classes.setAccessibleName("Hardware class")
        set_tip(self.classes, "The hardware class whose constants are shown.")
        self._other_class_note = label(
            "Not this device's class: edits are saved, and apply on such a device.", "small", wrap=True
        )
        self.add(self._other_class_note)
        self.form = TunableForm(document, self, *CONSTANTS)
        self.unlock = QCheckBox()
        set_tip(self.unlock, "Show and enable the constants that have no effect on this device and model.")
        self.unlock.toggled.connect(self.refresh)
        self.add(self.unlock)

    def refresh(self) -> None:
        setup = self._document.setup
        if setup.hardware_class != self._device_class:
            self._device_class = setup.hardware_class
            self.classes.show_value(self._device_class)
        shown = self.classes.currentData()
        self._other_class_note.setVisible(shown != self._device_class)
        self.unlock.setVisible(shown == self._device_class)
        is_edited = setup.project.class_table.get(shown)
        enable_unless(self.reset, "" if is_edited else "No constant of this class has been changed.")
        lock_unused = shown == self._device_class and not self.unlock.isChecked()
        self.form.refresh(shown, lock_unused=lock_unused)
        for key, row in self.form.rows.items():
            row.setHidden(lock_unused and key in self.form.foldable)
        folded = len(self.form.foldable)
        self.unlock.setText(
            f"Edit {count_of(folded, 'unused constant') if folded else 'unused constants'} too"
        )

    def _reset(self) -> None:
        project = self._document.project
        shown = self.classes.currentData()
        self._document.change(
            replace(
                project,
                class_table={name: edits for name, edits in project.class_table.items() if name != shown},
            )
        )


class FittingCard(Card):
    """Edits the settings that the class table does not have. Those without effect are folded away."""

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__("Beyond the class table")
        self._document = document
        self.form = TunableForm(document, self, *_FITTING)
        self.unfold = QCheckBox()
        set_tip(self.unfold, "Show the settings that have no effect here. The tooltip of each says why.")
        self.unfold.toggled.connect(self.refresh)
        self.add(self.unfold)

    def refresh(self) -> None:
        self.form.refresh()
        of_other_kinds = set(ENGINE_TUNABLES) - set(own_tunables(self._document.setup.kind))
        unused = self.form.foldable - of_other_kinds
        hidden = of_other_kinds if self.unfold.isChecked() else of_other_kinds | unused
        for key, row in self.form.rows.items():
            row.setHidden(key in hidden)
        self.unfold.setText(f"Show {count_of(len(unused), 'unused setting')}")
        self.unfold.setVisible(bool(unused))
