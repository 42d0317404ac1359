"""The window's reading of each machine: its probe, settings, consents, engines and learned memory."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from edge_tuner.app.device.doctor import inspect_engines
from edge_tuner.app.machines.hosts import (
    reread,
    with_fresh_engines,
    with_fresh_measurements,
    with_machine_settings,
)
from edge_tuner.app.machines.links import link_of
from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.sources import Host
from edge_tuner.gui.state.background import Background
from edge_tuner.kinds.installation import Installation
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.run.endpoints import server_name
from edge_tuner.storage.settings import change_settings, keys_by_server, read_settings

if TYPE_CHECKING:
    from edge_tuner.gui.state.document import ProjectDocument


class HostState:
    """Keeps the newest `Host` of every machine that the project has been on, so that Undo waits for none.

    The document makes it, and offers it as `host_state`. None of its changes is part of the undo history.
    Errors are reported through the document's `failed`.
    """

    def __init__(self, document: "ProjectDocument") -> None:
        self._document = document
        self._background = Background(document)
        self._newest = {self.host.machine.address: self.host}

    @property
    def host(self) -> Host:
        """That of the project's machine."""
        return self._document.whole.host

    def newest(self, address: str) -> Host | None:
        return self._newest.get(address)

    def note(self, host: Host) -> None:
        """Takes a newer reading of any machine. The user's settings in it hold for the others too."""
        self._newest = {
            address: other.with_user_settings(host.settings) for address, other in self._newest.items()
        }
        self._newest[host.machine.address] = host

    def note_if_newer(self, host: Host) -> None:
        """Takes the host of a set-up that is about to be shown, if it comes from a new connection."""
        known = self.newest(host.machine.address)
        is_back = known and (known.machine is not host.machine or known.off_note)
        if not known or (is_back and not host.off_note and link_of(host.machine).status == "up"):
            self.note(host)

    def note_disconnected(self, address: str) -> None:
        if host := self.newest(address):
            note = f"You have disconnected from {host.machine.label}, so this rests on its last probe."
            self._document.replace_host(dataclasses.replace(host, off_note=note))

    def probe_again(self) -> None:
        self._document.read(self.host.machine.label, partial(reread, self.host), self._document.replace_host)

    def store_api_keys(self, keys_by_url: Mapping[str, str]) -> bool:
        """Keeps the keys in the user's settings, and returns whether that worked. An empty key is removed."""

        def store() -> None:
            given = {server_name(url, self.host.machine.address): key for url, key in keys_by_url.items()}
            api_keys = {name: key for name, key in (keys_by_server(read_settings()) | given).items() if key}
            self._document.replace_host(self.host.with_user_settings(change_settings(api_keys=api_keys)))

        return self._document.attempt(store)

    def change_settings(self, **changes: object) -> None:
        """Changes settings that are the user's, such as the theme, and so the same for every machine."""
        self._document.attempt(
            lambda: self._document.replace_host(self.host.with_user_settings(change_settings(**changes)))
        )

    def change_machine_settings(self, **changes: object) -> None:
        """Changes settings that the project's machine has for itself, such as `programs`."""
        self._read_engines(partial(with_machine_settings, self.host, **changes), self._document.replace_host)

    def check_engines_again(self) -> None:
        """Looks for the engines, and asks each that is found what it is."""

        def done(host: Host) -> None:
            if host.machine is self.host.machine:
                found = (installation for installation in host.installations.values() if installation.program)
                self.check_engines(found, again=True)
            self._document.replace_host(host)

        self._read_engines(partial(with_fresh_engines, self.host), done)

    def allow(self, consents: Iterable[Consent]) -> bool:
        return self._document.attempt(lambda: self._document.replace_host(allow(self.host, consents)))

    def allow_typed_flags(self, flags: str) -> None:
        """Flags that the user has typed need no question."""
        if (typed := Consent("flags", flags)) in self._document.setup.missing_consents:
            self.allow([typed])

    def allow_remote_code(self) -> bool:
        return self.allow([Consent("models", self._document.setup.plan.model.location)])

    def may_run_code_of(self, model: ModelProfile) -> bool:
        """Returns whether the model needs its own code, and the user has allowed that before."""
        return model.needs_remote_code and Consent("models", model.location).given_in(self.host.settings)

    def check_own_engines(self) -> None:
        """Asks those of the project's engines that have not been asked yet."""
        setups = self._document.whole.services.values()
        self.check_engines(setup.installation for setup in setups if setup.needs_inspection)

    def check_engines(self, installations: Iterable[Installation], *, again: bool = False) -> None:
        """Asks engines what they are, in the background. While there is no link, it asks none."""
        if link_of(self.host.machine).status != "up":
            return

        def done(key: str, host: Host) -> None:
            self.note_report(host.machine, key, host.reports[key])

        for installation in installations:
            if not self.checking(installation):
                self._background.start(
                    self._topic_of(installation),
                    partial(inspect_engines, self.host, [installation], again=again),
                    partial(done, installation.key),
                    partial(self._report_unless_link_is_down, self.host.machine),
                )

    def checking(self, installation: Installation) -> bool:
        return self._background.busy(self._topic_of(installation))

    def note_report(self, machine: Machine, key: str, report: EngineReport) -> None:
        if host := self.newest(machine.address):
            reported = dataclasses.replace(host, reports={**host.reports, key: report})
            self._document.attempt(lambda: self._document.replace_host(reported))

    def reload_measurements(self, machine: Machine) -> None:
        """Plans again with the memory that a machine's runs have measured."""

        def done(fresh: Host) -> None:
            self._document.replace_host(
                dataclasses.replace(self._newest[machine.address], measurements=fresh.measurements)
            )

        if host := self.newest(machine.address):
            failed = partial(self._report_unless_link_is_down, machine)
            self._background.start("measurements", partial(with_fresh_measurements, host), done, failed)

    def _read_engines(self, work: Callable[[], Host], on_done: Callable[[Host], object]) -> None:
        self._document.read(f"the engines on {self.host.machine.label}", work, on_done)

    def _topic_of(self, installation: Installation) -> str:
        """Two machines may have a program at the same path."""
        return f"{self.host.machine.address} {installation.key}"

    def _report_unless_link_is_down(self, machine: Machine, problem: str) -> None:
        """The status bar tells of a lost link, where it moves nothing."""
        if link_of(machine).status == "up":
            self._document.failed.emit(problem)
