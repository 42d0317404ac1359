"""The menu of devices."""

from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.storage.devices import (
    bundled_devices,
    device_titles,
    import_device,
    own_devices,
)


def fill_devices(parent: QWidget, document: ProjectDocument, picker: Picker) -> None:
    here = {THIS_MACHINE: f"This machine · {document.setup.host.device.title}"}
    for titles in filter(None, (here, device_titles(own_devices()), device_titles(bundled_devices()))):
        for name, title in titles.items():
            picker.add(
                title,
                partial(document.choose, title, device=name),
                chosen=name == document.project.device,
            )
        picker.add_separator()
    picker.add("Import a profile…", partial(_import_device, parent, document))


def _import_device(parent: QWidget, document: ProjectDocument) -> None:
    title = "Open what `edge-tuner probe --json` printed on the device"
    if path := questions.choose_file(parent, title, "Profiles (*.json *.yaml *.yml)"):
        document.read(
            path.name,
            lambda: import_device(path),
            lambda name: document.choose(path.name, device=name),
        )
