"""What every machine offers, wherever it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

from msgspec import Struct

from edge_tuner.engines.children.protocol import ChildGone as ChildGone
from edge_tuner.machine.parts.table import Parts
from edge_tuner.schema.worker_messages import Event


class LinkChanged(NamedTuple):
    """The link to a far worker reports this among the events: first of all, and then at each change."""

    problem: str = ""  # why it is down. It is empty when the link is up
    is_retrying: bool = False


OnEvent = Callable[[Event | ChildGone | LinkChanged], object]


class WorkerLink(Protocol):
    """The app's end of the link to a machine's worker."""

    def send(self, message: Struct) -> None:
        """Never blocks, so a signal handler may call it."""

    def close(self) -> None: ...


class Machine(Parts, ABC):
    """A computer that Edge Tuner can act on. The app, the window and the commands touch it in no other way.

    `machine_for` finds a project's. Any call to one of its parts may take long, and may come from any thread.
    """

    address: str  # empty for this machine, and otherwise ssh://[USER@]HOST[:PORT]
    label: str  # what a sentence calls it: "this machine", or the host's name

    @property
    def is_local(self) -> bool:
        return not self.address

    @abstractmethod
    def open_worker(self, on_event: OnEvent) -> WorkerLink:
        """Links to the machine's worker, starting it if need be. `on_event` is called on another thread."""

    @abstractmethod
    def close(self) -> None:
        """Ends the connection to the machine, if there is one."""
