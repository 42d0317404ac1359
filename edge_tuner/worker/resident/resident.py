"""Lets clients in to one worker, and ends once it is no longer needed."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import cast

from msgspec import Struct

from edge_tuner.machine.far.server import serve_client
from edge_tuner.machine.far.sockets import accept_forever, hang_up
from edge_tuner.machine.local import LocalMachine
from edge_tuner.machine.machine import ChildGone
from edge_tuner.schema.child_messages import Failure
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.worker_messages import Command, Event, StartServing
from edge_tuner.session.loop import on_stop_signal
from edge_tuner.storage.fingerprint import fingerprint
from edge_tuner.worker.events.feed import Feed
from edge_tuner.worker.events.journal import JournalStore
from edge_tuner.worker.resident import door
from edge_tuner.worker.resident.model_reader import ModelsApart, OffersApart
from edge_tuner.worker.resident.yielding import YieldingFiles, YieldingInstalls, YieldingQuality, YieldingRuns
from edge_tuner.worker.worker import Worker

IDLE_VARIABLE = "EDGE_TUNER_TEST_IDLE_S"  # Tests cannot wait a minute.

_IDLE_S = 60
_LOOK_EVERY_S = 0.25

_log = logging.getLogger(__name__)


class Resident:
    """Each connection has a thread, which answers its calls. All else is done on the worker's loop."""

    def __init__(self, listener: socket.socket, login: str) -> None:
        self._listener = listener
        self._login = login
        self._code = fingerprint()
        self._loop = asyncio.get_running_loop()
        self._worker = Worker(JournalStore(door.resident_folder() / "jobs"))
        self._machine = LocalMachine()
        self._machine.models = ModelsApart(self._has_job)
        self._machine.offers = OffersApart(self._has_job, self._timed_job)
        self._machine.files = YieldingFiles(self._timed_job)
        self._machine.installs = YieldingInstalls(self._timed_job)
        self._machine.quality = YieldingQuality(self._timed_job)
        self._machine.runs = YieldingRuns(self._timed_job)
        self._clients = 0
        self._needed_at = self._loop.time()

    async def serve(self) -> None:
        on_stop_signal(self._worker.shut_down)
        accept_forever(self._listener, self._serve_connection)
        watching = asyncio.create_task(self._watch_idleness())
        try:
            await self._worker.serve()
            await asyncio.to_thread(self._worker.finish_feeds)
        finally:
            watching.cancel()
            hang_up(self._listener)

    def _has_job(self) -> bool:
        return self._worker.open_job is not None

    def _timed_job(self) -> OpenJob | None:
        """Serving does not count, since it may go on for days."""
        job = self._worker.open_job
        return job if job and job.kind != StartServing.kind else None

    async def _watch_idleness(self) -> None:
        idle_s = float(os.environ.get(IDLE_VARIABLE, _IDLE_S))
        engines_needed_at = self._loop.time()
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            now = self._loop.time()
            if self._clients or self._worker.open_job:
                self._needed_at = now
            if not self._worker.has_idle_engines:
                engines_needed_at = now
            if now - self._needed_at > idle_s:
                _log.info("There is no job and no client, so the worker ends.")
                self._worker.shut_down()
                return
            if now - engines_needed_at > idle_s:
                engines_needed_at = now
                self._worker.stop_engines()

    def _serve_connection(self, connection: socket.socket) -> None:
        answer = ""
        # The last two mean that the loop has ended.
        with connection, suppress(OSError, RuntimeError, CancelledError):
            try:
                request = door.read_line(connection)
                answer = asyncio.run_coroutine_threadsafe(self._answer(request), self._loop).result()
                connection.sendall(f"{answer}\n".encode(errors="replace"))
                if answer == door.WELCOME:
                    serve_client(
                        connection, self._machine, partial(_ClientLink, self._worker, self._call_on_loop)
                    )
            finally:
                if answer == door.WELCOME:
                    self._call_on_loop(self._count_out)

    async def _answer(self, request: str) -> str:
        if self._worker.is_ending or not request:
            return door.LEAVING
        if request == door.CHECK:
            return door.WELL
        job = self._worker.open_job
        if request.startswith(f"{door.USE} {self._code} "):
            # A user who has changed their PATH or joined a group expects the next login to show it.
            is_outdated = not request.endswith(f" {self._login}")
            if not is_outdated or job or self._clients or self._worker.has_idle_engines:
                self._clients += 1
                return door.WELCOME
        elif job and request != door.LEAVE_NOW:
            return f"{door.BUSY} {' '.join(job.description.split())}"
        elif self._clients and request.startswith(door.USE):
            return f"{door.BUSY} another client"
        self._worker.shut_down()
        return door.LEAVING

    def _count_out(self) -> None:
        self._clients -= 1
        self._needed_at = self._loop.time()

    def _call_on_loop(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has already ended.
            self._loop.call_soon_threadsafe(call)


class _ClientLink:
    """Joins one client to the worker, from the thread of its connection."""

    def __init__(
        self,
        worker: Worker,
        call_on_loop: Callable[[Callable[[], object]], None],
        on_event: Callable[[Event | ChildGone], object],
    ) -> None:
        def send(event: Event | Failure) -> None:
            on_event(ChildGone(event.as_error()) if isinstance(event, Failure) else event)

        self._worker = worker
        self._call_on_loop = call_on_loop
        self._feed = Feed(send)
        call_on_loop(partial(worker.connect, self._feed))

    def send(self, message: Struct) -> None:
        self._call_on_loop(partial(self._worker.take, self._feed, cast("Command", message)))

    def close(self) -> None:
        self._call_on_loop(partial(self._worker.disconnect, self._feed))
