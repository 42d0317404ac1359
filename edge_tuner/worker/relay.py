"""What sshd runs on the device: passes messages between the link and the process that answers them.

It also sends the link's beats and carries its tunnels. There is one for each client, beside the engines, so
it loads little but the standard library.
"""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

from edge_tuner.machine.far.sockets import hang_up, in_background
from edge_tuner.machine.far.tunnels import Tunnels
from edge_tuner.machine.far.wire import FrameType, GarbledError, Greeting, Wire
from edge_tuner.schema.errors import EdgeTunerError

_PATIENCE_BEATS = 20
_PIECE_BYTES = 65_536


def relay(server: socket.socket, watch_server: Callable[[], object]) -> None:
    """Greets the laptop, and relays until either side ends or falls silent.

    `watch_server` blocks for as long as the server answers, and then raises an error for the laptop's user.
    """
    from_laptop = os.dup(0)
    to_laptop = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A stray print must not corrupt the link.
    laptop = Wire(partial(os.read, from_laptop, _PIECE_BYTES), partial(_write_all, to_laptop))
    served = Wire(partial(server.recv, _PIECE_BYTES), server.sendall)
    ended = Event()

    def run_to_end(work: Callable[[Wire, Wire], None]) -> None:
        try:
            with suppress(OSError, GarbledError):
                work(laptop, served)
        finally:
            ended.set()

    def end_when_server_hangs() -> None:
        try:
            watch_server()
        except EdgeTunerError as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            ended.set()

    _write_all(to_laptop, f"{Greeting.ours()}\n".encode())
    laptop.keep_alive(_PATIENCE_BEATS, ended.set)
    in_background("requests", run_to_end, _pass_requests)
    in_background("replies", run_to_end, _pass_replies)
    in_background("server watch", end_when_server_hangs)
    ended.wait()
    hang_up(server)


def _pass_requests(laptop: Wire, served: Wire) -> None:
    tunnels = Tunnels(laptop)
    for frame in laptop.frames():
        if frame.type is FrameType.MESSAGE:
            served.send(frame)
        elif frame.type is FrameType.OPEN:
            tunnels.accept(frame)
        else:
            tunnels.take(frame)


def _pass_replies(laptop: Wire, served: Wire) -> None:
    for frame in served.frames():
        laptop.send(frame)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
