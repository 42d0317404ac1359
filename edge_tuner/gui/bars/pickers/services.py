"""The menu of a project's services."""

from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.commands import service_commands
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.picker import Picker


def fill_services(parent: QWidget, document: ProjectDocument, picker: Picker) -> None:
    for name, setup in document.whole.services.items():
        text = f"{name}\t{setup.resolved.model.name}"
        picker.add(text, partial(document.select, name), chosen=name == document.service)
    picker.add_separator()
    submenu = picker.add_submenu("Add a service")
    for text, add in service_commands.additions(document).items():
        picker.add(text, add, under=submenu)
    rename = partial(service_commands.rename_service, parent, document)
    picker.add(f"Rename {document.service}…", rename)
    picker.add(
        f"Remove {document.service}",
        partial(service_commands.remove_service, document),
        why_disabled=service_commands.why_not_removed(document),
    )
