"""The far machines that are in use. Each has one connection, which is made here and only with consent."""

import threading
from typing import TYPE_CHECKING

from edge_tuner.app.machines.askers import current_askers
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.ssh.address import Address
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import is_far
from edge_tuner.storage.settings import change_settings, read_settings

if TYPE_CHECKING:
    from edge_tuner.machine.far.ssh_machine import SshMachine

_machines: dict[str, "SshMachine"] = {}  # by address
_typed: set[str] = set()
_changing = threading.Lock()


class HostNotAllowedError(BadInputError):
    """A file names a host that the user has not agreed to connect to."""


def address_of(device: str) -> str:
    """Returns the `address` of the machine that acts for a project's device.

    That is empty for this machine, which also simulates any device that is only a profile.
    """
    return str(Address.parse(device)) if is_far(device) else ""


def allow_host(device: str) -> None:
    """Notes that the user typed or chose this device. That is stored as consent once a connection works."""
    if address := address_of(device):
        _typed.add(address)


def machine_for(device: str, reaching_s: float | None = None) -> Machine:
    """Returns a device's machine, connected. It raises UnreachableError if that cannot be done."""
    address = address_of(device)
    if not address:
        return LOCAL
    machine = far_machine(address)
    if machine.link.status != "up":
        machine.connect(reaching_s)
        _store_consent(address)
        if machine.login_notice and (notify := current_askers().on_notice):
            notify(machine.login_notice)
    return machine


def far_machine(address: str) -> "SshMachine":
    """Returns the machine of an address as it is, connected or not. It asks for consent if there is none."""
    # A command for this machine never loads the link.
    from edge_tuner.machine.far.ssh_machine import SshMachine
    from edge_tuner.machine.provisioning.finding import program_finder

    _require_consent(address)
    askers = current_askers()
    with _changing:
        if address not in _machines or _machines[address].link.status == "gone":
            _machines[address] = SshMachine(
                Address.parse(address),
                on_prompt=askers.on_prompt,
                find_program=askers.find_program or program_finder(),
            )
        return _machines[address]


def connected_machines() -> list["SshMachine"]:
    """Returns those whose link is up, or is being made again. It never waits."""
    with _changing:
        return [each for each in _machines.values() if each.link.status == "up" or each.link.retrying]


def cancel_logins() -> None:
    """Ends every login that the user asked for, so that none asks for a password after they have given up."""
    with _changing:
        machines = list(_machines.values())
    for machine in machines:
        machine.cancel_login()


def disconnect(device: str) -> None:
    """Closes a machine's link, and ends any attempt to make it. Its jobs go on."""
    with _changing:
        machine = _machines.pop(address_of(device), None)
    if machine:
        machine.close()


def close_machines() -> None:
    for address in list(_machines):
        disconnect(address)
    _typed.clear()


def _require_consent(address: str) -> None:
    if address in _typed or address in read_settings().trusted_hosts:
        return
    ask = current_askers().may_connect
    if not (ask and ask(address)):
        advice = "" if ask else f" Giving it once as an option allows it: --device {address}"
        raise HostNotAllowedError(
            f"The project would connect to {address}, which you have not allowed.{advice}"
        )
    _store_consent(address)


def _store_consent(address: str) -> None:
    trusted = read_settings().trusted_hosts
    if address not in trusted:
        change_settings(trusted_hosts=(*trusted, address))
