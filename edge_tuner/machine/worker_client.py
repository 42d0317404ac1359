"""Starts a worker on this machine and talks to it."""

from collections.abc import Callable

from edge_tuner.engines.children.protocol import ChildGone, ChildProcess
from edge_tuner.schema.worker_messages import Event

NAME = "worker"


class WorkerClient(ChildProcess[Event]):
    """`LocalMachine` makes one. It sends commands, and closing it also stops the worker's engines."""

    def __init__(self, on_event: Callable[[Event | ChildGone], object]) -> None:
        super().__init__("edge_tuner.worker", NAME, Event, on_event)
