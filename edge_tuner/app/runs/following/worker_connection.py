"""One client's hold on a machine's worker, across the times when the link to it is down."""

import threading
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.runs.executor import Executor
from edge_tuner.app.runs.following.far_events import FarEvents
from edge_tuner.machine.machine import ChildGone, LinkChanged, Machine
from edge_tuner.results.folder import check_folder
from edge_tuner.results.positions import advance, copy_of
from edge_tuner.schema.run.jobs import JobPosition, OpenJob, new_id
from edge_tuner.schema.worker_messages import (
    Attach,
    Attached,
    Command,
    Event,
    JobBegan,
    JobOrder,
    Release,
    StartJob,
    StartSeries,
    StopEngines,
    StopRun,
)

_RELEASE_WAIT_S = 30


class WorkerConnection:
    """The run controller makes one, and uses it on its own thread.

    Whatever the link does, the controller gets each of a job's records once, and the job starts once.
    """

    def __init__(
        self,
        machine: Machine,
        executor: Executor,
        on_event: Callable[[Event | ChildGone | LinkChanged], object],
    ) -> None:
        self.link = LinkChanged()
        self._on_event = on_event
        self._client = new_id()
        self._is_open = True
        self._can_send = machine.is_local
        self._attachments = 0
        self._awaits_attachment = False
        self._position: JobPosition | None = None  # in the job that it follows
        self._unconfirmed: StartJob | None = None
        self._stop: StopRun | StopEngines | None = None  # of that job
        self._held: list[Command] = []

        def post(event: Event | ChildGone | LinkChanged) -> None:
            executor.post(partial(self._receive, event))

        self._far = None if machine.is_local else FarEvents(machine, post)
        self._worker = machine.open_worker(self._far.take if self._far else post)

    def send(self, command: Command) -> None:
        """While the link is down, the command waits for it."""
        if self._can_send:
            self._worker.send(command)
        else:
            self._held.append(command)

    def start(self, order: JobOrder) -> OpenJob:
        """A folder that a single run's order names is one of this machine, wherever the run is made."""
        job_id = new_id()
        if self._far and isinstance(order, StartSeries) and (folder := order.orders[0].folder):
            check_folder(Path(folder))
            self._far.chosen_folders[job_id] = Path(folder)
            order = replace(order, orders=(replace(order.orders[0], folder=""),))
        self._unconfirmed = StartJob(job_id, order)
        self._position = JobPosition(self._unconfirmed.id)
        self._held.clear()  # They were about the engines, which the job now decides on.
        if self._can_send:
            self._worker.send(self._unconfirmed)
        return self._unconfirmed.as_open_job(datetime.now().astimezone())

    def follow(self, job: OpenJob) -> None:
        self._position = JobPosition(job.id)
        if self._can_send:
            self._attach()

    def stop(self, command: StopRun | StopEngines) -> None:
        """A job's stop is sent again after each reconnect, until the job has ended."""
        if not self._position:
            self.send(command)
            return
        self._stop = command
        if self._can_send:
            self._worker.send(command)

    def forget_job(self) -> None:
        self._position = None
        self._unconfirmed = None
        self._stop = None

    def close(self) -> None:
        """Returns once any engines that only this client used have gone, or at once if the link is down."""
        self._is_open = False
        if self._far:
            self._worker.send(Release())
            self._far.nothing_to_wait_for.wait(_RELEASE_WAIT_S)
            self._far.close()
        self._worker.close()

    def close_in_background(self) -> None:
        """Closing waits for the engines to stop, which a window that stays open must not."""
        self._is_open = False
        threading.Thread(target=self.close, name="closing a worker", daemon=True).start()

    def _attach(self) -> None:
        self._attachments += 1
        self._awaits_attachment = True
        following = copy_of(self._position) if self._position and not self._unconfirmed else None
        self._worker.send(Attach(self._client, self._attachments, following))
        for command in (self._unconfirmed, self._stop, *self._held):
            if command:
                self._worker.send(command)
        self._held.clear()

    def _receive(self, event: Event | ChildGone | LinkChanged) -> None:
        if not self._is_open:
            return
        if isinstance(event, LinkChanged):
            self.link = event
            self._can_send = not event.problem
            if self._can_send:
                self._attach()
        elif isinstance(event, Attached):
            self._awaits_attachment = event.number != self._attachments
            return
        elif not isinstance(event, ChildGone):
            if self._awaits_attachment:
                return  # It answers an earlier attachment, and the latest one brings it again.
            if self._position:
                self._note(event, self._position)
        self._on_event(event)

    def _note(self, event: Event, position: JobPosition) -> None:
        if isinstance(event, JobBegan) and event.job.id == position.job:
            self._unconfirmed = None
        elif not self._unconfirmed:
            advance(position, event)
