"""The window's reading of a machine: its probe, settings, consents, engines and learned memory."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from edge_tuner.app.device.doctor import inspect_engines
from edge_tuner.app.machines.hosts import reread
from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.sources import Host, read_host
from edge_tuner.gui.state.background import Background
from edge_tuner.kinds.installation import Installation
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.storage.learned import Measurements
from edge_tuner.storage.settings import change_settings, read_settings

if TYPE_CHECKING:
    from edge_tuner.gui.state.document import ProjectDocument


class HostState:
    """Keeps the document's `Host` up to date. None of its changes is part of the undo history.

    The document makes it, and offers it as `host_state`. Errors are reported through the document's `failed`.
    """

    def __init__(self, document: "ProjectDocument") -> None:
        self._document = document
        self._background = Background(document)

    @property
    def host(self) -> Host:
        return self._document.whole.host

    def probe_again(self) -> None:
        self._document.read(self.host.machine.label, partial(reread, self.host), self._document.replace_host)

    def store_api_keys(self, keys_by_url: Mapping[str, str]) -> bool:
        """Keeps the keys in the user's settings, and returns whether that worked. An empty key is removed."""

        def store() -> None:
            stored = {parse_endpoint(url): key for url, key in read_settings().api_keys.items()}
            api_keys = {url: key for url, key in (stored | dict(keys_by_url)).items() if key}
            self._document.replace_host(self.host.with_user_settings(change_settings(api_keys=api_keys)))

        return self._document.attempt(store)

    def change_settings(self, **changes: object) -> None:
        self._document.attempt(
            lambda: self._document.replace_host(
                read_host(self.host.machine, self.host.device, change_settings(**changes))
            )
        )

    def allow(self, consents: Iterable[Consent]) -> bool:
        return self._document.attempt(lambda: self._document.replace_host(allow(self.host, consents)))

    def check_engines(self, installations: Iterable[Installation], *, again: bool = False) -> None:
        """Asks engines what they are, in the background."""
        for installation in installations:
            if not self.checking(installation):
                self._background.start(
                    installation.key,
                    partial(inspect_engines, self.host, [installation], again=again),
                    lambda host, key=installation.key: self.note_report(key, host.reports[key]),  # type: ignore[misc]
                    self._document.failed.emit,
                )

    def checking(self, installation: Installation) -> bool:
        return self._background.busy(installation.key)

    def note_report(self, key: str, report: EngineReport) -> None:
        reported = dataclasses.replace(self.host, reports={**self.host.reports, key: report})
        self._document.attempt(lambda: self._document.replace_host(reported))

    def reload_measurements(self) -> None:
        """Plans again with the memory that runs have measured."""

        def done(measurements: Measurements) -> None:
            self._document.replace_host(dataclasses.replace(self.host, measurements=measurements))

        self._background.start(
            "measurements", self.host.machine.engines.measurements, done, self._document.failed.emit
        )
