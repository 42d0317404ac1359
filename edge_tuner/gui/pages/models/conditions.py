"""The card at the top of the page: the question, and the device, traffic and target that it is asked for."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtWidgets import QPushButton, QWidget

from edge_tuner.app.machines.pool import address_of
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.power_modes import mode_choices
from edge_tuner.app.project.relevance import idle_load_keys
from edge_tuner.app.runs.workloads import load_from, offered_sources, source_of
from edge_tuner.gui.pages.models.work.taking import setup_to_rank
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import GAP, Card, button, column, label, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor, NumberEditor
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT
from edge_tuner.kinds.settings import ALL_TUNABLES
from edge_tuner.planning.power_modes import is_in_mode
from edge_tuner.schema.project.project import SSH, THIS_MACHINE, Project, value_of
from edge_tuner.schema.project.tunables import Value
from edge_tuner.storage.devices import bundled_devices, device_titles, own_devices, probe_name
from edge_tuner.storage.machines import known_addresses

_LOAD_KEYS = ("rate", "concurrency", "input_tokens", "output_tokens")
_TARGET_KEYS = ("ttfb_ms", "voice_to_voice_ms")
_NAMES = {
    "concurrency": "Users at once",
    "rate": "Requests",
    "input_tokens": "Prompt",
    "output_tokens": "Reply",
}
_NUMBER_WIDTH = 78


class _Field(QWidget):
    """A control under its caption."""

    def __init__(self, caption: str, control: QWidget, tip: str) -> None:
        super().__init__()
        control.setFixedHeight(CONTROL_HEIGHT)
        control.setAccessibleName(caption)
        set_tip(control, tip)
        self.setLayout(column(label(caption, "small"), control, spacing=1))


class ConditionsCard(Card):
    """Its fields are the project's own, so a change here holds on every page and can be undone."""

    def __init__(self, document: ProjectDocument, on_question: Callable[[], object]) -> None:
        super().__init__()
        self._document = document
        self._on_question = on_question
        self.which_model = button(
            "Which model?", "Rank the models for this device.", lambda: self._ask(self.which_model), "tab"
        )
        self.which_device = button(
            "Which device?",
            "Rank the bundled and saved devices for the project's model.",
            lambda: self._ask(self.which_device),
            "tab",
        )
        for tab in (self.which_model, self.which_device):  # In a button group, Tab would reach only one.
            tab.setCheckable(True)
        self.which_model.setChecked(True)
        self.service = ChoiceEditor({}, document.select)
        self.device = ChoiceEditor({}, self._choose_device)
        self.power_mode = ChoiceEditor({}, self._choose_power_mode)
        self.workload = ChoiceEditor({}, self._choose_workload)
        self.numbers = {
            key: NumberEditor(ALL_TUNABLES[key], partial(self._edit, key))
            for key in (*_LOAD_KEYS, *_TARGET_KEYS)
        }
        self._fields = {
            "service": _Field("Service", self.service, "The service that a model is chosen for."),
            "device": _Field("Device", self.device, "The device that the models are ranked for."),
            "power_mode": _Field("Power mode", self.power_mode, "A board is slower in a mode of less power."),
            "workload": _Field("Workload", self.workload, "The traffic. The Run page has all its settings."),
        }
        for control, width in ((self.service, 70), (self.device, 150), (self.power_mode, 90)):
            control.setMinimumWidth(width)
        self.workload.setMinimumWidth(100)
        self.workload.setMaximumWidth(150)
        self.device.setMaximumWidth(230)
        for key, editor in self.numbers.items():
            tunable = ALL_TUNABLES[key]
            editor.setMinimumWidth(_NUMBER_WIDTH)
            editor.setMaximumWidth(_NUMBER_WIDTH + 14)
            self._fields[key] = _Field(_NAMES.get(key, tunable.label), editor, tunable.help)
        self.body.setContentsMargins(10, 6, 14, 8)
        self.body.addLayout(
            row(
                row(self.which_model, self.which_device, spacing=2),
                None,
                *self._fields.values(),
                spacing=GAP - 4,
            )
        )

    def refresh(self) -> None:
        document = self._document
        project = document.whole.project
        self._fields["service"].setVisible(bool(document.service))
        self.service.set_choices({name: name for name in document.whole.services})
        self.service.show_value(document.service)
        self._refresh_device()
        self.workload.set_choices(offered_sources(project))
        self.workload.show_value(source_of(project))
        unused = self._unused_keys()
        for key, editor in self.numbers.items():
            editor.show_value(value_of(document.project, key))
            self._fields[key].setVisible(key not in unused)

    def _ask(self, chosen: QPushButton) -> None:
        for tab in (self.which_model, self.which_device):
            tab.setChecked(tab is chosen)
        self._on_question()

    def _unused_keys(self) -> set[str]:
        document = self._document
        if document.whole.project.pipeline:
            return {"ttfb_ms", *idle_load_keys(document.setup, timed=True, as_turns=True), *_LOAD_KEYS[2:]}
        unused_targets = set(_TARGET_KEYS) - set(document.task.targets)
        return unused_targets | idle_load_keys(document.setup, timed=True)

    def _refresh_device(self) -> None:
        setup = self._document.setup
        chosen = address_of(setup.project.device) or setup.project.device
        titles = _device_titles()
        titles.setdefault(chosen, setup.whole_device.title)
        self.device.set_choices(titles)
        self.device.show_value(chosen)
        profile = setup.resolved.other_device
        modes = list(mode_choices(profile)) if profile else []
        in_force = next((name for name in modes if is_in_mode(setup.whole_device, name)), "")
        own_mode = {} if in_force else {"": setup.whole_device.power_mode or ("Fastest" if modes else "None")}
        self.power_mode.set_choices(own_mode | {name: name for name in modes})
        self.power_mode.show_value(in_force)
        why_no_modes = "No power modes are known for this device."
        if not profile and setup.whole_device.power_mode:
            why_no_modes = (
                "A machine is planned for in the mode that it is in. The Device page says how to change it."
            )
        why_unused = "Every device is ranked, each in its own mode." if self.which_device.isChecked() else ""
        enable_unless(self.device, why_unused)
        enable_unless(self.power_mode, why_unused or ("" if modes else why_no_modes))

    def _choose_device(self, name: str) -> None:
        self._document.choose(self.device.currentText(), device=name)

    def _choose_power_mode(self, name: str) -> None:
        self._document.choose(f"the power mode {name}", power_mode=name, tuning=self._ranked_project.tuning)

    def _choose_workload(self, source: str) -> None:
        load = load_from(self._document.whole.project, source)
        self._document.change(replace(self._ranked_project, workload=load))

    def _edit(self, key: str, value: Value) -> None:
        self._document.change(edited(self._ranked_project, "", **{key: value}))

    @property
    def _ranked_project(self) -> Project:
        """Edits begin from this, or the example's second engine would come back into every row."""
        return setup_to_rank(self._document).services[self._document.service].project


def _device_titles() -> dict[str, str]:
    far = {address: address.removeprefix(SSH) for address in known_addresses()}
    probes = {probe_name(address) for address in far}
    own = {name: title for name, title in device_titles(own_devices()).items() if name not in probes}
    return {THIS_MACHINE: "This machine", **far, **own, **device_titles(bundled_devices())}
