"""The menu of devices: this machine, those that are reached over SSH, and profiles."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.app.machines.pool import address_of, connected_machines
from edge_tuner.app.project.power_modes import mode_choices
from edge_tuner.gui.commands.machine_commands import MachineCommands
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.connecting.address import open_connect_dialog
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.planning.power_modes import is_in_mode
from edge_tuner.schema.project.project import SSH, THIS_MACHINE
from edge_tuner.storage.devices import bundled_devices, device_titles, import_device, own_devices, probe_name
from edge_tuner.storage.machines import known_addresses


def fill_devices(
    parent: QWidget, document: ProjectDocument, machines: MachineCommands, picker: Picker
) -> None:
    _add_power_modes(document, picker)
    own = device_titles(own_devices())
    connected = [machine.address for machine in connected_machines()]
    local = document.host_state.newest("")
    titles = {THIS_MACHINE: f"This machine · {local.device.title}" if local else "This machine"}
    far = known_addresses()
    for address in far:
        probed = own.pop(probe_name(address), "")
        title = " · ".join(filter(None, (address.removeprefix(SSH), probed)))
        titles[address] = f"{title}\t{'connected' if address in connected else 'over SSH'}"
    _add_devices(document, picker, titles)
    picker.add("Connect over SSH…", partial(open_connect_dialog, parent, document))
    for address in connected:
        picker.add(f"Disconnect from {address.removeprefix(SSH)}", partial(machines.disconnect_from, address))
    if far:
        submenu = picker.add_submenu("Remove Edge Tuner from")
        for address in far:
            picker.add(f"{address.removeprefix(SSH)}…", partial(machines.remove_from, address), under=submenu)
    picker.add_separator()
    for profiles in filter(None, (own, device_titles(bundled_devices()))):
        _add_devices(document, picker, profiles)
        picker.add_separator()
    picker.add("Import a profile…", partial(_import_device, parent, document))


def _add_power_modes(document: ProjectDocument, picker: Picker) -> None:
    """Only a profile's mode can be chosen. A machine is planned for in the mode that it is in."""
    profile = document.setup.resolved.other_device
    if not profile or not (choices := mode_choices(profile)):
        return
    submenu = picker.add_submenu("Power mode")
    for name, title in choices.items():
        choose = partial(document.choose, f"the power mode {name}", power_mode=name)
        picker.add(title, choose, chosen=is_in_mode(document.setup.whole_device, name), under=submenu)
    picker.add_separator()


def _add_devices(document: ProjectDocument, picker: Picker, titles: Mapping[str, str]) -> None:
    chosen = address_of(document.project.device) or document.project.device
    for name, title in titles.items():
        choose = partial(document.choose, title.partition("\t")[0], device=name)
        picker.add(title, choose, chosen=name == chosen)


def _import_device(parent: QWidget, document: ProjectDocument) -> None:
    title = "Open what `edge-tuner probe --json` printed on the device"
    if path := questions.choose_file(parent, title, "Profiles (*.json *.yaml *.yml)"):
        document.read(
            path.name,
            lambda: import_device(path),
            lambda name: document.choose(path.name, device=name),
        )
