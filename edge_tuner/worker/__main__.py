"""The worker process: commands in, events out. When its input closes, it stops its engines and exits."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from edge_tuner.engines.children.protocol import ParentLink, ProtocolError
from edge_tuner.gateway.serving_run import ServingRun
from edge_tuner.machine.worker_client import NAME
from edge_tuner.schema.child_messages import Failure
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.worker_messages import (
    Ask,
    AskEnded,
    AskTurn,
    Command,
    RunEnded,
    StartRun,
    StartServing,
    StopAsking,
    StopEngines,
    StopRun,
)
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.loop import on_stop_signal, run_loop
from edge_tuner.session.playground.asking import Asking
from edge_tuner.session.playground.prompts import PromptAsking
from edge_tuner.session.playground.turn import TurnAsking
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.session.runs.replay_run import ReplayRun
from edge_tuner.storage.log import hide_in_log, logging_to_file
from edge_tuner.worker.outbox import Outbox

_Job = ReplayRun | ServingRun | Asking

_log = logging.getLogger("edge_tuner.worker")


class Worker:
    """Carries out the client's commands in turn. Each first ends the job that is open.

    The playground's prompts are the exception: they join a run that is serving.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._recorders = Recorders(outbox.observer_of)
        self._sessions = Sessions(self._recorders.__getitem__)
        self._waiting: asyncio.Queue[_Job | StopEngines | None] = asyncio.Queue()
        self._latest_job: _Job | None = None
        self._asking: Asking | None = None
        self._asking_while_serving: asyncio.Task[None] | None = None  # The loop holds tasks only weakly.
        self.failure: EdgeTunerError | None = None

    def take(self, command: Command) -> None:
        try:
            _log_command(command)
            self._dispatch(command)
        except Exception as error:  # The loop would swallow it, and the client would wait for ever.
            self.fail(error)

    def shut_down(self) -> None:
        """Abandons the open job, and has `serve` return."""
        if self._asking:
            self._asking.stop()
        if self._latest_job:
            self._latest_job.abandon()
        self._waiting.put_nowait(None)

    def fail(self, error: Exception) -> None:
        """Tells the client why the worker cannot go on, and shuts it down."""
        if isinstance(error, EdgeTunerError):
            _log.error("%s", error)
            self.failure = error
        else:
            _log.error("An unexpected error ends the worker", exc_info=error)
            self.failure = EdgeTunerError(f"The worker ended unexpectedly. {type(error).__name__}: {error}")
        self._outbox.announce(Failure.of(self.failure))
        self.shut_down()

    async def serve(self) -> None:
        batching = asyncio.create_task(self._outbox.batch_forever())
        try:
            while (job := await self._waiting.get()) is not None:
                if isinstance(job, StopEngines):
                    await self._sessions.stop()
                else:
                    await self._carry_out(job)
        finally:
            await self._sessions.stop()
            batching.cancel()

    def _dispatch(self, command: Command) -> None:
        if self._asking:
            self._asking.stop()
        if isinstance(command, StopAsking):
            return
        latest = self._latest_job
        if isinstance(command, Ask | AskTurn) and isinstance(latest, ServingRun) and latest.is_open:
            asking = self._asking_for(command, latest.services)
            self._asking_while_serving = asyncio.create_task(self._carry_out(asking))
            return
        if latest:
            latest.stop()
        if isinstance(command, StopEngines):
            self._waiting.put_nowait(command)
        elif not isinstance(command, StopRun):
            self._latest_job = self._job_for(command)
            self._waiting.put_nowait(self._latest_job)

    def _job_for(self, command: StartRun | StartServing | Ask | AskTurn) -> _Job:
        if isinstance(command, Ask | AskTurn):
            return self._asking_for(command, {})
        if isinstance(command, StartRun):
            return ReplayRun(command, self._sessions, self._recorders)
        return ServingRun(command, self._sessions, self._recorders)

    def _asking_for(self, command: Ask | AskTurn, serving: Mapping[str, LiveService]) -> Asking:
        if isinstance(command, Ask):
            self._asking = PromptAsking(command, self._sessions, self._outbox.announce, serving)
        else:
            self._asking = TurnAsking(command, self._sessions, self._outbox.announce, serving)
        return self._asking

    async def _carry_out(self, job: _Job) -> None:
        try:
            ended = await job.execute()
        except Exception as error:
            self.fail(error)
        else:
            _log_end(ended)
            self._outbox.announce(ended)


def _log_command(command: Command) -> None:
    """Names the command and its engines. Prompts and keys stay out of the log."""
    name = type(command).__name__
    if not isinstance(command, StartRun | StartServing | Ask | AskTurn):
        _log.info("%s", name)
        return
    if isinstance(command, StartServing):
        hide_in_log(command.exposure.api_key)
    for order in command.sessions:
        hide_in_log(*(endpoint.api_key for endpoint in order.endpoints))
        _log.info("%s: %s on %d × %s", name, order.plan.model.name, order.size, order.engine_name)


def _log_end(ended: RunEnded | AskEnded) -> None:
    if isinstance(ended, AskEnded):
        outcome = "The playground's prompts ended."
    elif ended.run:
        outcome = f"The run in {ended.folder} ended as {ended.run.state}."
    else:
        outcome = "A run could not be stored."
    if ended.error:  # Its text stays out of the log, since an engine's error may quote a prompt.
        _log.warning("%s There was an error.", outcome)
    else:
        _log.info("%s", outcome)


def _read_commands(client: ParentLink, worker: Worker, loop: asyncio.AbstractEventLoop) -> None:
    def call_on_loop(call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has already ended.
            loop.call_soon_threadsafe(call)

    try:
        for command in client.receive(Command):
            call_on_loop(partial(worker.take, command))
    except ProtocolError as error:
        call_on_loop(partial(worker.fail, error))
    finally:
        call_on_loop(worker.shut_down)


async def _serve(client: ParentLink, outbox: Outbox) -> None:
    worker = Worker(outbox)
    on_stop_signal(worker.shut_down)
    arguments = client, worker, asyncio.get_running_loop()
    threading.Thread(target=_read_commands, args=arguments, name="commands", daemon=True).start()
    await worker.serve()
    if worker.failure:
        sys.exit(worker.failure.exit_status)


def main() -> None:
    client = ParentLink(NAME)
    outbox = Outbox(client)
    try:
        with logging_to_file(NAME):
            run_loop(_serve(client, outbox))
    finally:
        outbox.close()


if __name__ == "__main__":
    main()
