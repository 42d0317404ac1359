"""What all jobs have in common: runs that are announced, learned from and stopped with the job."""

import asyncio
import logging
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.worker_messages import (
    Ask,
    Event,
    JobEnded,
    ProjectOrder,
    RunBegan,
    RunEnded,
    ServiceOrder,
    StartRun,
)
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.session.runs.replay_run import ReplayRun
from edge_tuner.session.runs.run import Run
from edge_tuner.storage.log import hide_in_log
from edge_tuner.worker.events.outbox import Outbox
from edge_tuner.worker.learning import learn_from
from edge_tuner.worker.recalibration import recalibrate_from

_log = logging.getLogger(__name__)


class Workbench(NamedTuple):
    """What the worker gives each of its jobs."""

    sessions: Sessions
    recorders: Recorders
    outbox: Outbox


class Job(ABC):
    """The worker makes one for each `StartJob`, from the table of kinds. It is used on the worker's loop."""

    def __init__(self, bench: Workbench) -> None:
        self.stop_asked = False
        self._bench = bench
        self._latest_run: Run | None = None
        self._runs_begun = 0

    @abstractmethod
    async def _go(self) -> None:
        """Does the job's own work. An `EdgeTunerError` fails the job, and any other ends the worker."""

    async def execute(self, job_id: str) -> JobEnded:
        try:
            await self._go()
        except EdgeTunerError as error:
            return JobEnded(id=job_id, error=str(error), exit_status=error.exit_status)
        return JobEnded(id=job_id, stopped=self.stop_asked)

    def stop(self) -> None:
        self.stop_asked = True
        if self._latest_run:
            self._latest_run.stop()

    def abandon(self) -> None:
        """Stops the job when the worker itself is about to end."""
        if self._latest_run:
            self._latest_run.abandon()
        self.stop()

    def _announce(self, event: Event) -> None:
        """Tells of the job's own state. A client that was away gets only the latest event of each type."""
        self._bench.outbox.announce(event)

    async def _run(self, order: StartRun) -> RunEnded:
        return await self._carry_out(ReplayRun(order, self._bench.sessions, self._bench.recorders), order)

    async def _carry_out(self, run: Run, order: ProjectOrder) -> RunEnded:
        def announce_beginning(folder: str) -> None:
            services = tuple(map(_as_shown, order.services))
            self._announce(RunBegan(number=number, project=order.project, services=services, folder=folder))

        number = self._runs_begun
        self._runs_begun += 1
        log_order(order)
        self._latest_run = run
        run.on_open = announce_beginning
        if self.stop_asked:
            run.stop()
        ended = await run.execute()
        if ended.run:
            ended = await asyncio.to_thread(_with_lessons_kept, order, ended, ended.run)
        else:
            announce_beginning("")
        _log_end(ended)
        self._announce(ended)
        return ended


def _as_shown(service: ServiceOrder) -> ServiceOrder:
    """Returns the order without what is large or secret, since it is stored and any client may get it."""
    endpoints = tuple(replace(endpoint, api_key="") for endpoint in service.session.endpoints)
    return ServiceOrder(replace(service.session, endpoints=endpoints, voice=None), service.project)


def _with_lessons_kept(order: ProjectOrder, ended: RunEnded, run: RunInfo) -> RunEnded:
    try:
        lessons = [learn_from(service) for service in run.services.values() or [run]]
        if isinstance(order, StartRun):
            lessons.append(recalibrate_from(order, run, Path(ended.folder)))
    except EdgeTunerError as error:
        return replace(ended, learning_error=str(error))
    return replace(ended, learned=any(lessons))


def log_order(order: ProjectOrder | Ask) -> None:
    """Names the order and its engines. Prompts and keys stay out of the log."""
    for session in order.sessions:
        hide_in_log(*(endpoint.api_key for endpoint in session.endpoints))
        name = type(order).__name__
        _log.info("%s: %s on %d × %s", name, session.plan.model.name, session.size, session.engine_name)


def _log_end(ended: RunEnded) -> None:
    if ended.run:
        outcome = f"The run in {ended.folder} ended as {ended.run.state}."
    else:
        outcome = "A run could not be stored."
    if ended.error:  # Its text stays out of the log, since an engine's error may quote a prompt.
        _log.warning("%s There was an error.", outcome)
    else:
        _log.info("%s", outcome)
