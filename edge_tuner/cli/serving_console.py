"""Follows a gateway that a far machine's worker serves, and prints what `serve` prints for one here."""

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.cli.output import tell
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    Event,
    RunEnded,
    RunUpdate,
    with_service_name,
)


class ServingConsole(RunConsole):
    """`edge-tuner serve` makes one for a project whose device is far."""

    def __init__(self, *, with_logs: bool) -> None:
        super().__init__(preload=False)
        self._with_logs = with_logs
        self._refusal = ""

    def serve(self, setup: AnySetup, exposure: Exposure, *, force: bool) -> RunEnded:
        """Returns when a signal has stopped the gateway, or it has ended otherwise. Call `use` first."""
        self._stop_on_signals()
        self._controller.serve(setup, exposure, force=force)
        self._wait_for_job()
        if self._refusal:
            raise EdgeTunerError(self._refusal)
        return self._last_run()

    def refused(self, message: str) -> None:
        self._refusal = message

    def progressed(self, event: Event) -> None:
        if isinstance(event, RunUpdate):
            self._tell_logs(event)
        else:
            super().progressed(event)

    def _tell_logs(self, update: RunUpdate) -> None:
        if not self._with_logs:
            return
        for service, own in {ONLY_SERVICE: update, **update.services}.items():
            for line in own.log:
                tell(with_service_name(service, f"Engine {line.engine} | {line.text}"))
