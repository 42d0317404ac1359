"""The app's own worker: commands in, events out. When its input closes, it stops its engines and exits."""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edge_tuner.engines.children.protocol import ParentLink, ProtocolError
from edge_tuner.machine.worker_client import NAME
from edge_tuner.schema.worker_messages import Command
from edge_tuner.session.loop import on_stop_signal, run_loop
from edge_tuner.storage.log import logging_to_file
from edge_tuner.worker.events.feed import Feed
from edge_tuner.worker.worker import Worker


def _read_commands(parent: ParentLink, feed: Feed, worker: Worker, loop: asyncio.AbstractEventLoop) -> None:
    def call_on_loop(call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has already ended.
            loop.call_soon_threadsafe(call)

    try:
        for command in parent.receive(Command):
            call_on_loop(partial(worker.take, feed, command))
    except ProtocolError as error:
        call_on_loop(partial(worker.fail, error))
    finally:
        call_on_loop(worker.shut_down)


async def _serve(parent: ParentLink, feed: Feed) -> None:
    worker = Worker()
    worker.connect(feed)
    on_stop_signal(worker.shut_down)
    arguments = parent, feed, worker, asyncio.get_running_loop()
    threading.Thread(target=_read_commands, args=arguments, name="commands", daemon=True).start()
    await worker.serve()
    if worker.failure:
        sys.exit(worker.failure.exit_status)


def main() -> None:
    parent = ParentLink(NAME)
    feed = Feed(parent.send, client="parent")
    try:
        with logging_to_file(NAME):
            run_loop(_serve(parent, feed))
    finally:
        feed.finish()


if __name__ == "__main__":
    main()
