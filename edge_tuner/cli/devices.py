"""The option `--device`, for the commands that act on a machine and plan nothing."""

from typing import Annotated

import typer

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.machines.pool import allow_host, machine_for
from edge_tuner.app.project.sources import Host
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import THIS_MACHINE, is_far

DeviceOption = Annotated[
    str | None,
    typer.Option("--device", metavar="ssh://HOST", help="Act on this device, over SSH, and not here."),
]


def typed_machine(device: str | None) -> Machine:
    """Returns the machine that `DeviceOption` names, connected."""
    return machine_for(_allowed(device))


def typed_host(device: str | None) -> Host:
    """Returns the machine that `DeviceOption` names, connected and probed."""
    return host_for(_allowed(device), allow_off=False)


def _allowed(device: str | None) -> str:
    if device is None or device == THIS_MACHINE:
        return THIS_MACHINE
    if not is_far(device):
        raise BadInputError(
            f"This command acts on a machine, so --device takes ssh://[USER@]HOST[:PORT], not {device!r}."
        )
    allow_host(device)
    return device
