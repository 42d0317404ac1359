"""The device's end of a link: carries out a client's calls, and joins it to the worker."""

import logging
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Raw

from edge_tuner.engines.children.protocol import ProtocolError
from edge_tuner.machine.far import messages
from edge_tuner.machine.far.messages import CarriedError, decode, encode
from edge_tuner.machine.far.signatures import CANCELLED, ON_PROGRESS, signature_of
from edge_tuner.machine.far.sockets import hang_up, in_background
from edge_tuner.machine.far.wire import Frame, FrameType, GarbledError, Wire
from edge_tuner.machine.machine import ChildGone, WorkerLink
from edge_tuner.machine.parts.table import PARTS, Parts
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.worker_messages import Command, Event

OpenWorker = Callable[[Callable[[Event | ChildGone], object]], WorkerLink]

_PIECE_BYTES = 65_536

_log = logging.getLogger(__name__)


def serve_client(connection: socket.socket, machine: Parts, open_worker: OpenWorker) -> None:
    """Serves until the client goes. Its calls are then cancelled, and its links to the worker closed.

    The function that `open_worker` is given blocks while the client does not read.
    """
    wire = Wire(partial(connection.recv, _PIECE_BYTES), connection.sendall)
    client = _Client(wire, machine, open_worker)
    try:
        for frame in wire.frames():
            client.take(decode(frame.payload, messages.Request))
    except (ProtocolError, GarbledError) as error:
        _log.error("A client is dropped: %r", error)
    except OSError:
        pass
    finally:
        hang_up(connection)
        client.let_go()


class _Client:
    def __init__(self, wire: Wire, machine: Parts, open_worker: OpenWorker) -> None:
        self._wire = wire
        self._machine = machine
        self._open_worker = open_worker
        self._cancellations: dict[int, threading.Event] = {}  # of the calls under way
        self._commands: dict[int, queue.SimpleQueue[Raw | None]] = {}  # for each link to the worker
        self._attendants: list[threading.Thread] = []

    def take(self, request: messages.Request) -> None:
        """Never blocks, so that a cancellation gets through whatever else is going on."""
        if isinstance(request, messages.Call):
            self._cancellations[request.id] = threading.Event()
            in_background(f"{request.part}.{request.method}", self._answer, request)
        elif isinstance(request, messages.Cancel):
            if cancellation := self._cancellations.get(request.id):
                cancellation.set()
        elif isinstance(request, messages.Attach):
            self._commands[request.id] = commands = queue.SimpleQueue[Raw | None]()
            self._attendants.append(in_background("commands", self._attend, request.id, commands))
        elif isinstance(request, messages.ToWorker):
            self._commands[request.id].put(request.command)
        else:
            self._commands.pop(request.id).put(None)

    def let_go(self) -> None:
        for cancellation in list(self._cancellations.values()):
            cancellation.set()
        for commands in self._commands.values():
            commands.put(None)
        for attendant in self._attendants:
            attendant.join()

    def _reply(self, reply: messages.Reply) -> None:
        with suppress(OSError):  # The reader notices that the client has gone.
            self._wire.send(Frame(FrameType.MESSAGE, encode(reply)))

    def _answer(self, call: messages.Call) -> None:
        try:
            self._reply(messages.Returned(call.id, Raw(encode(self._carry_out(call)))))
        except Exception as error:
            self._reply(messages.Raised(call.id, _carried(error, f"{call.part}.{call.method}")))
        finally:
            del self._cancellations[call.id]

    def _carry_out(self, call: messages.Call) -> object:
        try:
            signature = signature_of(PARTS[call.part], call.method)
            arguments = signature.decode_arguments(call.arguments)
        except KeyError:
            raise ProtocolError(f"The device knows no such call to {call.part}.{call.method}.") from None
        if signature.takes(ON_PROGRESS):
            arguments[ON_PROGRESS] = lambda progress: self._reply(messages.Progressed(call.id, progress))
        if signature.takes(CANCELLED):
            arguments[CANCELLED] = self._cancellations[call.id].is_set
        return getattr(getattr(self._machine, call.part), call.method)(**arguments)

    def _attend(self, link_id: int, commands: "queue.SimpleQueue[Raw | None]") -> None:
        """Holds one link to the worker, from `Attach` to `Detach`."""
        failure = None
        try:
            worker = self._open_worker(partial(self._pass_event, link_id))
            try:
                while (command := commands.get()) is not None:
                    worker.send(decode(command, Command))
            finally:
                worker.close()
        except Exception as error:
            failure = _carried(error, "the worker")
        self._reply(messages.WorkerGone(link_id, failure))

    def _pass_event(self, link_id: int, event: Event | ChildGone) -> None:
        if not isinstance(event, ChildGone):
            self._reply(messages.FromWorker(link_id, Raw(encode(event))))
        elif event.error:
            self._reply(messages.WorkerGone(link_id, CarriedError.of(event.error)))


def _carried(error: Exception, doing: str) -> CarriedError:
    if isinstance(error, EdgeTunerError):
        return CarriedError.of(error)
    _log.error("An unexpected error in %s", doing, exc_info=error)
    problem = f"There was an unexpected error on the device, in {doing}. {type(error).__name__}: {error}"
    return CarriedError.of(EdgeTunerError(problem))
