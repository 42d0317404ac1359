"""Carries out its clients' commands, on one job at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial

from edge_tuner.schema.child_messages import Failure
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.jobs import JobPosition, OpenJob, is_id
from edge_tuner.schema.worker_messages import (
    Ask,
    AskEnded,
    AskTurn,
    Attach,
    Attached,
    Command,
    Event,
    JobEnded,
    Release,
    Released,
    Replied,
    StartJob,
    StopAsking,
    StopEngines,
    TurnReplied,
)
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.playground.asking import Asking
from edge_tuner.session.playground.prompts import PromptAsking
from edge_tuner.session.playground.turn import TurnAsking
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.worker.events.feed import Feed
from edge_tuner.worker.events.journal import JournalStore
from edge_tuner.worker.events.outbox import Outbox
from edge_tuner.worker.jobs.job import Job, Workbench, log_order
from edge_tuner.worker.jobs.serving import ServingJob
from edge_tuner.worker.jobs.table import JOB_KINDS

_ENGINES_ARE_TAKEN = (
    "Another copy of Edge Tuner is running engines on this device. "
    "Press Stop engines in its window, or use `edge-tuner jobs --stop` with this --device."
)

_log = logging.getLogger("edge_tuner.worker")


class Worker:
    """The app's own worker process has one, with one client. A resident worker has one, with any number.

    It is used on its loop only. A client can stop only a job that it has started or has asked to follow.
    """

    def __init__(self, journals: JournalStore | None = None) -> None:
        self.failure: EdgeTunerError | None = None
        self.is_ending = False
        self._outbox = Outbox(journals)
        recorders = Recorders(self._outbox.observer_of)
        self._sessions = Sessions(recorders.__getitem__)
        self._bench = Workbench(self._sessions, recorders, self._outbox)
        self._waiting: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._job: Job | None = None
        self._asking: Asking | None = None
        self._asker: Feed | None = None
        self._asking_while_serving: asyncio.Task[None] | None = None  # The loop holds tasks only weakly.

    @property
    def open_job(self) -> OpenJob | None:
        return self._outbox.open_job

    @property
    def has_idle_engines(self) -> bool:
        """Tells whether engines are up which neither a job nor a client that is connected uses."""
        return self._outbox.has_engines and not (self._job or self._connected_users())

    def connect(self, feed: Feed) -> None:
        self._outbox.feeds.append(feed)

    def disconnect(self, feed: Feed) -> None:
        """The client's job goes on, and its engines stay warm, since it may come back."""
        if feed in self._outbox.feeds:
            self._outbox.feeds.remove(feed)
        feed.close()
        if feed is self._asker:
            self._stop_asking()

    def take(self, feed: Feed, command: Command) -> None:
        try:
            _log.info("%s", type(command).__name__)
            self._dispatch(feed, command)
        except Exception as error:  # The loop would swallow it, and the client would wait for ever.
            self.fail(error)

    def stop_engines(self) -> None:
        """Stops them after the work that is already waiting."""
        self._waiting.put_nowait(self._sessions.stop)

    def shut_down(self) -> None:
        """Abandons the open job, and has `serve` return."""
        self.is_ending = True
        self._stop_asking()
        if self._job:
            self._job.abandon()
        self._waiting.put_nowait(None)

    def fail(self, error: Exception) -> None:
        """Tells the clients why the worker cannot go on, and shuts it down."""
        if isinstance(error, EdgeTunerError):
            _log.error("%s", error)
            self.failure = error
        else:
            _log.error("An unexpected error ends the worker", exc_info=error)
            self.failure = EdgeTunerError(f"The worker ended unexpectedly. {type(error).__name__}: {error}")
        for feed in self._outbox.feeds:
            feed.put(Failure.of(self.failure))
        self.shut_down()

    async def serve(self) -> None:
        batching = asyncio.create_task(self._outbox.batch_forever())
        try:
            while (work := await self._waiting.get()) is not None:
                await self._guarded(work)
        finally:
            await self._sessions.stop()
            batching.cancel()

    def finish_feeds(self) -> None:
        """Gives the clients a moment to read their last events. Call it off the loop, after `serve`."""
        for feed in list(self._outbox.feeds):
            feed.finish()

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self.fail(error)

    def _dispatch(self, feed: Feed, command: Command) -> None:
        if feed not in self._outbox.feeds:
            return
        if isinstance(command, Attach):
            self._attach(feed, command)
        elif isinstance(command, Release):
            self._release(feed)
        elif not feed.client or self.is_ending:
            return  # Its connection is lost, or is about to be. What matters is sent again on the next.
        elif isinstance(command, StartJob):
            self._start_job(feed, command)
        elif isinstance(command, Ask | AskTurn):
            self._ask(feed, command)
        else:
            if feed is self._asker:
                self._stop_asking()
            if not isinstance(command, StopAsking):
                self._stop(feed, engines_too=isinstance(command, StopEngines))

    def _attach(self, feed: Feed, command: Attach) -> None:
        for other in list(self._outbox.feeds):
            if other is not feed and other.client == command.client:
                self.disconnect(other)  # The client has given up on that link, though it may look open here.
        feed.client = command.client
        feed.position = None
        feed.is_behind = False
        feed.put(Attached(command.number))
        if command.following:
            self._outbox.follow(feed, command.following)
        feed.put(self._outbox.state_for(feed))

    def _connected_users(self) -> set[str]:
        return self._outbox.users & {feed.client for feed in self._outbox.feeds}

    def _refusal(self, feed: Feed) -> str:
        """Returns why this client cannot have the engines now, or nothing if it can."""
        if job := self.open_job:
            return f"The device is busy with {job.description}."
        users = self._connected_users()
        return _ENGINES_ARE_TAKEN if self._outbox.has_engines and users and feed.client not in users else ""

    def _start_job(self, feed: Feed, command: StartJob) -> None:
        if self._outbox.knows(command.id):
            self._outbox.follow(feed, JobPosition(command.id))
            return
        if refusal := self._refusal(feed) if is_id(command.id) else "The job has no valid id.":
            feed.put(self._outbox.state_for(feed))
            feed.put(JobEnded(id=command.id, error=refusal, exit_status=EdgeTunerError.exit_status))
            return
        order = command.order
        self._stop_asking()
        self._job = JOB_KINDS[type(order)](order, self._bench)
        self._outbox.users = {feed.client}
        self._outbox.begin_job(command.as_open_job(datetime.now().astimezone()), feed)
        self._waiting.put_nowait(partial(self._carry_out, self._job, command.id))

    async def _carry_out(self, job: Job, job_id: str) -> None:
        ended = await job.execute(job_id)
        self._job = None
        self._outbox.announce(ended)
        if not self._outbox.users:
            await self._sessions.stop()

    def _stop(self, feed: Feed, *, engines_too: bool) -> None:
        if self._job and not self._outbox.is_following(feed):
            return
        if self._job:
            self._stop_asking()
            self._job.stop()
        if engines_too:
            self._stop_asking()
            self._outbox.users.add(feed.client)  # It is to hear of their end, whoever started them.
            self.stop_engines()

    def _release(self, feed: Feed) -> None:
        async def stop_unused_engines() -> None:
            if not self._outbox.users:
                await self._sessions.stop()
            feed.put(Released())

        if feed is self._asker:
            self._stop_asking()
        was_user = feed.client in self._outbox.users
        self._outbox.users.discard(feed.client)
        if was_user and not (self._job and not self._job.stop_asked):
            self._outbox.users = self._connected_users()
            self._waiting.put_nowait(stop_unused_engines)
        else:
            feed.put(Released())

    def _ask(self, feed: Feed, command: Ask | AskTurn) -> None:
        serving: Mapping[str, LiveService] = {}
        if isinstance(self._job, ServingJob) and self._outbox.is_following(feed):
            serving = self._job.open_services
        if not serving and (refusal := self._refusal(feed)):
            feed.put(AskEnded(error=refusal))
            return
        log_order(command)
        self._stop_asking()
        self._asker = feed
        tell = partial(_tell_of_reply, feed)
        if isinstance(command, Ask):
            self._asking = PromptAsking(command, self._sessions, tell, serving)
        else:
            self._asking = TurnAsking(command, self._sessions, tell, serving)
        answer = partial(_answer, feed, self._asking)
        if serving:
            self._asking_while_serving = asyncio.create_task(self._guarded(answer))
        else:
            self._outbox.users = {feed.client}
            self._waiting.put_nowait(answer)

    def _stop_asking(self) -> None:
        if self._asking:
            self._asking.stop()


async def _answer(feed: Feed, asking: Asking) -> None:
    ended = await asking.execute()
    if ended.error:  # Its text stays out of the log, since an engine's error may quote a prompt.
        _log.warning("The playground's prompts ended. There was an error.")
    else:
        _log.info("The playground's prompts ended.")
    feed.put(ended)


def _tell_of_reply(feed: Feed, event: Event) -> None:
    """Each event holds the whole reply so far, so a client that does not read can do without some."""
    is_unfinished = isinstance(event, Replied | TurnReplied) and event.record.ended_s is None
    if not (is_unfinished and feed.is_full):
        feed.put(event)
