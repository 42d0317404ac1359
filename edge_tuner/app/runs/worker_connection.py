"""One client's hold on a machine's worker, across the times when the link to it is down."""

import threading
from collections.abc import Callable
from datetime import datetime
from functools import partial

from edge_tuner.app.runs.executor import Executor
from edge_tuner.machine.machine import ChildGone, LinkChanged, Machine, WorkerLink
from edge_tuner.results.positions import advance, copy_of
from edge_tuner.schema.run.jobs import JobPosition, OpenJob, new_id
from edge_tuner.schema.worker_messages import (
    Attach,
    Attached,
    Command,
    Event,
    JobBegan,
    JobOrder,
    StartJob,
    StopEngines,
    StopRun,
)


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
        self._worker: WorkerLink = machine.open_worker(
            lambda event: executor.post(partial(self._receive, event))
        )

    def send(self, command: Command) -> None:
        """While the link is down, the command waits for it."""
        if self._can_send:
            self._worker.send(command)
        else:
            self._held.append(command)

    def start(self, order: JobOrder) -> OpenJob:
        self._unconfirmed = StartJob(new_id(), order)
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
        self._is_open = False
        self._worker.close()

    def close_in_background(self) -> None:
        """Closing waits for the engines to stop, which a window that stays open must not."""
        self._is_open = False
        threading.Thread(target=self._worker.close, name="closing a worker", daemon=True).start()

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
