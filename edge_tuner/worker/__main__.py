"""The worker process: commands in, events out. When its input closes, it stops its engines and exits."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import msgspec

from edge_tuner.schema.protocol import VERSION, Command, Hello, StartRun, StopEngines
from edge_tuner.session.recorder import Recorder
from edge_tuner.session.run import Run
from edge_tuner.session.session import Session
from edge_tuner.worker.outbox import Outbox


class Worker:
    """Commands are carried out in turn, and each first ends the run that is open."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._recorder = Recorder(outbox)
        self._session = Session(self._recorder)
        self._jobs: asyncio.Queue[Run | StopEngines | None] = asyncio.Queue()
        self._run: Run | None = None

    def take(self, command: Command | None) -> None:
        """None is the end of the input."""
        if self._run:
            self._run.stop()
        if isinstance(command, StartRun):
            self._run = Run(command, self._session, self._recorder)
            self._jobs.put_nowait(self._run)
        elif command is None or isinstance(command, StopEngines):
            self._jobs.put_nowait(command)

    async def serve(self) -> None:
        batching = asyncio.create_task(self._outbox.batch_forever())
        try:
            while (job := await self._jobs.get()) is not None:
                if isinstance(job, Run):
                    self._outbox.announce(await job.execute())
                else:
                    await self._session.stop()
        finally:
            await self._session.stop()
            batching.cancel()


def _read_commands(stream: BinaryIO, deliver: Callable[[Command | None], object]) -> None:
    decode = msgspec.json.Decoder(Command).decode
    try:
        for line in stream:
            deliver(decode(line))
    finally:
        with suppress(RuntimeError):  # the loop has already ended
            deliver(None)


async def _serve(outbox: Outbox) -> None:
    loop, worker = asyncio.get_running_loop(), Worker(outbox)
    if os.name == "posix":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, worker.take, None)

    def deliver(command: Command | None) -> object:
        return loop.call_soon_threadsafe(worker.take, command)

    commands = os.fdopen(os.dup(0), "rb")  # Python's exit would wait for a reader of sys.stdin
    threading.Thread(target=_read_commands, args=(commands, deliver), name="commands", daemon=True).start()
    outbox.announce(Hello(VERSION))
    await worker.serve()


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would fail requests that the engine never saw."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, min(65_536, hard) if hard > 0 else 10_240), hard)
        )


def main() -> None:
    outbox = Outbox(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # a stray print must not corrupt the protocol
    gc.freeze()  # so that a collection during a run need not walk the imported modules
    try:
        if sys.platform == "win32":
            asyncio.run(_serve(outbox))
        else:
            import uvloop

            _allow_many_connections()
            uvloop.run(_serve(outbox))
    finally:
        outbox.close()


if __name__ == "__main__":
    main()
