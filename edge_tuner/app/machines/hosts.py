"""Reads the `Host` of a project's device, and keeps it up to date. Each function here may take long."""

import dataclasses
import logging
from contextlib import suppress
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from edge_tuner.app.machines.memory import recall, remember
from edge_tuner.app.machines.pool import address_of, far_machine, machine_for
from edge_tuner.app.project.sources import Host, read_host
from edge_tuner.app.tuning.mirror import mirror_calibrations
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.engines import Survey
from edge_tuner.machine.ssh.failures import LoginCancelledError
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.storage.devices import keep_probe
from edge_tuner.storage.machines import note_connected
from edge_tuner.storage.settings import MachineSettings, read_settings

_SURVEY = "survey"
# How long a silent device is waited for if its last probe will do. Finding a .local name can take 5 s.
_BRIEF_REACHING_S = 6.0

_log = logging.getLogger(__name__)


class _LastSurvey(Struct):
    survey: Survey
    probed_at: datetime


def host_for(device: str, current: Host | None = None, *, allow_off: bool = True) -> Host:
    """Returns the host of a project's device, which is `current` if that is of the same machine.

    With `allow_off`, a far machine that cannot be reached is as it was last read, and has an `off_note`.
    """
    address = address_of(device)
    if current and current.machine.address == address and (allow_off or not current.off_note):
        return current
    if not address:
        return read_host(LOCAL)
    machine = far_machine(address)
    last = recall(machine, _SURVEY, _LastSurvey) if allow_off else None
    try:
        return _read_far_host(machine_for(address, _BRIEF_REACHING_S if last else None))
    except UnreachableError as error:
        if last is None or isinstance(error, LoginCancelledError):
            raise
        when = f"{last.probed_at.astimezone():%Y-%m-%d %H:%M}"
        note = f"{machine.label} cannot be reached, so this rests on its last probe, of {when}. {error}"
        return dataclasses.replace(Host.of(machine, last.survey, read_settings()), off_note=note)


def reread(host: Host) -> Host:
    """Probes the host's machine again, and connects to it first if need be."""
    return host_for(host.machine.address, allow_off=False)


def with_fresh_engines(host: Host) -> Host:
    """Finds the engines again. The probe stays, since a running engine would count against the plan."""
    return kept(read_host(host.machine, host.device))


def with_machine_settings(host: Host, **changes: object) -> Host:
    """Changes settings that each machine has for itself, such as `programs`, on the host's machine."""
    wanted = replace(MachineSettings.of(host.settings), **changes)
    survey = host.machine.engines.change_settings(wanted, list(changes), host.device)
    return kept(Host.of(host.machine, survey, read_settings()))


def with_fresh_measurements(host: Host) -> Host:
    """Returns the host with the memory that its machine's runs have measured by now.

    A far machine's calibrations, which those runs have improved, are copied here too.
    """
    if not host.machine.is_local:
        _copy_calibrations(host.machine)
    return kept(dataclasses.replace(host, measurements=host.machine.engines.measurements()))


def keep_measurements(machine: Machine) -> None:
    """After a command's job, notes what a far machine learnt from it, for plans made while it is off."""
    if not machine.is_local and (last := recall(machine, _SURVEY, _LastSurvey)):
        with suppress(EdgeTunerError):  # The job's own outcome matters more.
            _copy_calibrations(machine)
            survey = replace(last.survey, measurements=machine.engines.measurements())
            remember(machine, _SURVEY, _LastSurvey(survey, last.probed_at))


def kept(host: Host) -> Host:
    """Notes what has been learnt of a far machine since it was probed, for when it is off."""
    if not host.machine.is_local and (last := recall(host.machine, _SURVEY, _LastSurvey)):
        remember(host.machine, _SURVEY, _LastSurvey(host.survey, last.probed_at))
    return host


def _copy_calibrations(machine: Machine) -> None:
    for problem in mirror_calibrations(machine):
        _log.warning("%s", problem)


def _read_far_host(machine: Machine) -> Host:
    host = read_host(machine)
    _copy_calibrations(machine)
    now = datetime.now().astimezone()
    remember(machine, _SURVEY, _LastSurvey(host.survey, now))
    try:
        note_connected(machine.address)
        source = f"The last probe of {machine.address}, on {now:%Y-%m-%d}. The next connection replaces it."
        keep_probe(replace(host.device, source=source), machine.address)
    except EdgeTunerError as error:
        _log.warning("The probe of %s was not kept: %s", machine.label, error)
    return host
