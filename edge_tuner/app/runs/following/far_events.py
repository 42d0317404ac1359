"""Makes a far worker's events true of this machine, before the controller gets them."""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.runs.following.gateway_access import GatewayAccess
from edge_tuner.app.runs.mirror import mirror_run, not_copied
from edge_tuner.app.tuning.mirror import mirror_event, mirror_searches
from edge_tuner.machine.machine import ChildGone, LinkChanged, Machine
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.schema.search_messages import SEARCH_KINDS, Calibrated, SearchStatus, TuningStored
from edge_tuner.schema.worker_messages import EngineStatus, Event, JobBegan, JobEnded, Released, RunEnded


class FarEvents:
    """A `WorkerConnection` to a far machine has one. `take` is called on the link's thread, and may block.

    A run's end is passed on only once the run has been mirrored, and then names the folder here.
    """

    def __init__(
        self, machine: Machine, pass_on: Callable[[Event | ChildGone | LinkChanged], object]
    ) -> None:
        self.chosen_folders: dict[str, Path] = {}  # by job, where the user wants its one run
        self.nothing_to_wait_for = threading.Event()  # The worker has released this client, or cannot.
        self._machine = machine
        self._pass_on = pass_on
        self._gateway = GatewayAccess(machine)
        self._job: JobBegan | None = None
        self._is_cut_off = False
        self._is_downloading = False

    def take(self, event: Event | ChildGone | LinkChanged) -> None:
        if isinstance(event, LinkChanged):
            self._is_cut_off = False
            if event.problem:
                self.nothing_to_wait_for.set()
            else:
                self.nothing_to_wait_for.clear()
            self._pass_on(event)
        elif isinstance(event, Released):
            self.nothing_to_wait_for.set()
        elif isinstance(event, ChildGone):
            self.nothing_to_wait_for.set()
            self._pass_on(self._gateway.take(event))
        elif not self._is_cut_off:
            try:
                self._pass_on(self._as_seen_from_here(event))
            except UnreachableError:
                self._is_cut_off = True  # This event and all after it come again after the reconnect.

    def close(self) -> None:
        self._gateway.close()

    def _as_seen_from_here(self, event: Event) -> Event | ChildGone:
        event = self._with_advice_to_send(event)
        if isinstance(event, JobBegan):
            self._job = event
        elif self._job and self._job.job.kind in SEARCH_KINDS:
            event = self._mirrored_search(event)
        elif isinstance(event, RunEnded) and event.folder and self._job:
            event = self._mirrored(event, self.chosen_folders.get(self._job.job.id))
        return self._gateway.take(event)

    def _with_advice_to_send(self, event: Event) -> Event:
        """A bundled model needs no looking up, so only its download shows that a device has no internet."""
        if isinstance(event, Progress):
            self._is_downloading = event.step.startswith("Downloading")
        elif isinstance(event, JobBegan) or (isinstance(event, EngineStatus) and event.state == "starting"):
            self._is_downloading = False
        elif isinstance(event, RunEnded | JobEnded) and event.error and self._is_downloading:
            label = self._machine.label
            advice = (
                f"If {label} cannot download the model, this computer can send it: "
                f"add --send, or choose Send this model to {label} in the Model menu."
            )
            return replace(event, error=f"On {label}: {event.error} {advice}")
        return event

    def _mirrored_search(self, event: Event) -> Event:
        """Its trials are copied only at its end, since the next one is being timed meanwhile."""
        if isinstance(event, RunEnded):
            return replace(event, folder="")
        if isinstance(event, Calibrated | TuningStored):
            mirror_event(self._machine, event)
        elif isinstance(event, JobEnded):
            _, problems = mirror_searches(self._machine)
            for problem in problems:
                self._pass_on(SearchStatus(f"Warning: {problem}"))
        return event

    def _mirrored(self, ended: RunEnded, chosen: Path | None) -> RunEnded:
        try:
            run = self._machine.runs.ended_in(ended.folder)
            if not run:
                raise EdgeTunerError("It is no longer there.")
            return replace(ended, folder=str(mirror_run(self._machine, run, chosen)))
        except UnreachableError:
            raise
        except EdgeTunerError as error:
            problem = f"{ended.error} {not_copied(self._machine, ended.folder, error)}".strip()
            return RunEnded(error=problem, exit_status=ended.exit_status or error.exit_status)
