"""Decides which client gets which event.

A client that is slow or away delays nothing and misses nothing of a job. Its events are not held in memory.
It is caught up later from the job's journal and the run's folder.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from edge_tuner.results.positions import advance, copy_of
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.jobs import JobPosition, OpenJob
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    EngineStatus,
    Event,
    JobBegan,
    JobEnded,
    RunBegan,
    RunEnded,
    RunUpdate,
    WorkerState,
)
from edge_tuner.session.observer import Observer
from edge_tuner.worker.events.backlog import Backlog
from edge_tuner.worker.events.feed import Feed
from edge_tuner.worker.events.journal import Journal, JournalStore, RunEntry
from edge_tuner.worker.events.tray import Tray

_BATCH_EVERY_S = 0.1
_UNKNOWN_JOB = "The worker on the device has no record of this job any more."


class Outbox:
    """The worker makes one, and its jobs and sessions announce everything here, on its loop."""

    def __init__(self, store: JournalStore | None) -> None:
        self.feeds: list[Feed] = []
        self.users: set[str] = set()  # the clients that started the engines, or followed the job that did
        self._store = store
        self._journal: Journal | None = None  # of the open job, or else the last one
        self._position = JobPosition("")  # of a client that has had all of that job
        self._clock: Callable[[], float] | None = None
        self._trays: dict[str, Tray] = {}
        self._statuses: dict[tuple[str, int], EngineStatus] = {}

    @property
    def open_job(self) -> OpenJob | None:
        return self._journal.job if self._journal and not self._journal.ended else None

    @property
    def has_engines(self) -> bool:
        return any(status.state not in ("stopped", "failed") for status in self._statuses.values())

    def is_following(self, feed: Feed) -> bool:
        """Tells whether there is an open job, and this client follows it."""
        return bool(self.open_job and feed.position and feed.position.job == self.open_job.id)

    def knows(self, job_id: str) -> bool:
        return self._find(job_id) is not None

    def state_for(self, feed: Feed) -> WorkerState:
        engines = tuple(self._statuses.values()) if feed.client in self.users else ()
        return WorkerState(job=self.open_job, engines=engines, has_engines=self.has_engines)

    def observer_of(self, service: str) -> Observer:
        return self._trays.setdefault(service, Tray(service, self.announce, self._follow_clock))

    def begin_job(self, job: OpenJob, starter: Feed) -> None:
        self._flush()
        self._journal = Journal(job)
        self._position = JobPosition(job.id)
        self._keep()
        self.follow(starter, JobPosition(job.id))
        self._tell_bystanders()

    def follow(self, feed: Feed, position: JobPosition) -> None:
        """Sends a client what it lacks of a job, and from then on the job's events as they come."""
        self._flush()
        feed.position = None
        feed.is_behind = False
        journal = self._find(position.job)
        if not journal:
            feed.put(JobEnded(id=position.job, error=_UNKNOWN_JOB, exit_status=EdgeTunerError.exit_status))
            return
        feed.put(JobBegan(journal.job))
        for run in journal.runs:
            if run.began.number >= position.run:
                self._catch_up(feed, run, position, is_latest=run is journal.runs[-1])
        for event in journal.latest.values():
            feed.put(event)
        if journal.ended:
            feed.put(journal.ended)
        else:
            feed.position = copy_of(self._position)
            self.users.add(feed.client)

    def announce(self, event: Event) -> None:
        self._flush()
        if isinstance(event, EngineStatus):
            self._statuses[event.service, event.engine] = event
        if self._journal and not self._journal.ended:
            self._journal.take(event)
            self._send_to_followers(event)
        else:
            self._send_to_users(event)
        if isinstance(event, RunBegan | RunEnded | JobEnded):
            self._keep()
            for tray in self._trays.values():
                tray.open_records.clear()
        if isinstance(event, JobEnded):
            self._tell_bystanders()

    async def batch_forever(self) -> None:
        while True:
            await asyncio.sleep(_BATCH_EVERY_S)
            self._flush()

    def _find(self, job_id: str) -> Journal | None:
        if self._journal and self._journal.job.id == job_id:
            return self._journal
        return self._store.find(job_id) if self._store else None

    def _keep(self) -> None:
        if self._store and self._journal:
            self._store.keep(self._journal)

    def _catch_up(self, feed: Feed, run: RunEntry, position: JobPosition, *, is_latest: bool) -> None:
        """Of a run that both began and ended unseen, only the latest is worth showing record by record."""
        had = position.lines if run.began.number == position.run else {}
        if not had:
            feed.put(run.began)
        if not run.ended:
            for status in self._statuses.values():
                feed.put(status)
        if run.replay:
            feed.put(run.replay)
        if run.ended:
            if had or is_latest:
                feed.put(Backlog(run.began, had, None))
            feed.put(run.ended)
            return
        feed.put(Backlog(run.began, had, copy_of(self._position).lines))
        now_s = self._now_s()
        still_open = {
            service: RunUpdate(now_s=now_s, records=tuple(tray.open_records.values()))
            for service, tray in self._trays.items()
        }
        feed.put(_as_one_update(still_open, now_s))

    def _send_to_followers(self, event: Event) -> None:
        advance(self._position, event)
        for feed in self.feeds:
            position = feed.position
            if not position or position.job != self._position.job or feed.is_behind:
                continue
            if feed.is_full:
                feed.is_behind = True
                feed.when_read(partial(self._resume, feed, position))
            else:
                advance(position, event)
                feed.put(event)

    def _resume(self, feed: Feed, position: JobPosition) -> None:
        if feed in self.feeds and feed.position is position:
            self.follow(feed, position)
            feed.put(self.state_for(feed))

    def _send_to_users(self, event: Event) -> None:
        """Between jobs, a client that does not read loses the engines' logs and the progress of downloads."""
        for feed in self.feeds:
            is_dropped = feed.is_full and isinstance(event, RunUpdate | Progress)
            if feed.client in self.users and not (feed.is_behind or is_dropped):
                feed.put(event)

    def _tell_bystanders(self) -> None:
        for feed in self.feeds:
            is_follower = feed.position and feed.position.job == self._position.job
            if feed.client and not (is_follower or feed.is_behind):
                feed.put(self.state_for(feed))

    def _follow_clock(self, clock: Callable[[], float] | None) -> None:
        self._flush()
        self._clock = clock

    def _now_s(self) -> float | None:
        return self._clock() if self._clock else None

    def _flush(self) -> None:
        now_s = self._now_s()
        updates = {service: tray.take(now_s) for service, tray in self._trays.items() if not tray.is_empty}
        if not (updates or self._clock):
            return
        journal = self._journal
        if not journal or journal.ended:
            self._send_to_users(_as_one_update(updates, now_s))
        elif journal.runs and not journal.runs[-1].ended:  # What comes between a job's runs is in no folder.
            self._send_to_followers(_as_one_update(updates, now_s))


def _as_one_update(updates: dict[str, RunUpdate], now_s: float | None) -> RunUpdate:
    whole = updates.pop(ONLY_SERVICE, RunUpdate(now_s=now_s))
    return replace(whole, services=updates)
