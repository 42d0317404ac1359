"""TCP connections carried inside a link, from the laptop's loopback to the device's.

They share the link's one login, which ssh's own forwarding could not on Windows. On the device they end in
the relay, so they cost the worker nothing. For the relay's sake, this module needs only the standard library.
"""

import itertools
import queue
import socket
import threading
from contextlib import suppress

from edge_tuner.machine.far.sockets import hang_up, in_background
from edge_tuner.machine.far.wire import Frame, FrameType, Wire

_PIECE_BYTES = 32_768
_MOST_BYTES_UNDER_WAY = 2**19  # in each direction of a tunnel, so that a slow reader holds up no other


class Tunnels:
    """The tunnels of one link, at either end of it."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._open: dict[int, _Tunnel] = {}
        self._numbers = itertools.count(1)

    def carry(self, connection: socket.socket, device_host: str, device_port: int) -> None:
        """On the laptop, joins a connection to a port of the device. It returns when both ends are done."""
        number = next(self._numbers)
        self._open[number] = tunnel = _Tunnel(self._wire, number)
        tunnel.send(FrameType.OPEN, f"{device_host} {device_port}".encode())
        self._run(number, connection)

    def accept(self, opening: Frame) -> None:
        """On the device, makes the connection that the laptop asked for. The laptop never accepts one."""
        self._open[opening.tunnel] = _Tunnel(self._wire, opening.tunnel)
        host, port = opening.payload.decode().split()
        in_background("tunnel", self._connect, opening.tunnel, host, int(port))

    def take(self, frame: Frame) -> None:
        """Never blocks."""
        if tunnel := self._open.get(frame.tunnel):
            tunnel.take(frame)

    def close(self) -> None:
        for tunnel in list(self._open.values()):
            tunnel.abort()

    def _connect(self, number: int, host: str, port: int) -> None:
        try:
            connection = socket.create_connection((host, port))
        except OSError:
            self._open.pop(number).send(FrameType.RESET)
        else:
            self._run(number, connection)

    def _run(self, number: int, connection: socket.socket) -> None:
        try:
            self._open[number].run(connection)
        finally:
            del self._open[number]


class _Tunnel:
    def __init__(self, wire: Wire, number: int) -> None:
        self._wire = wire
        self._number = number
        self._connection: socket.socket | None = None
        self._arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # An empty piece is the end.
        self._room = threading.Condition()
        self._bytes_under_way = 0
        self._is_aborted = False

    def run(self, connection: socket.socket) -> None:
        self._connection = connection
        with connection:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Tokens must not wait.
            delivering = in_background("tunnel", self._deliver, connection)
            self._pass_on(connection)
            delivering.join()

    def take(self, frame: Frame) -> None:
        if frame.type is FrameType.TAKEN:
            with self._room:
                self._bytes_under_way -= int.from_bytes(frame.payload, "big")
                self._room.notify()
        elif frame.type in (FrameType.DATA, FrameType.END):
            self._arrived.put(frame.payload)
        else:
            self.abort()

    def send(self, frame_type: FrameType, payload: bytes = b"") -> None:
        try:
            self._wire.send(Frame(frame_type, payload, self._number))
        except OSError:
            self.abort()

    def abort(self) -> None:
        with self._room:
            self._is_aborted = True
            self._room.notify()
        self._arrived.put(b"")
        if self._connection:
            hang_up(self._connection)

    def _pass_on(self, connection: socket.socket) -> None:
        with suppress(OSError):
            while self._wait_for_room() and (piece := connection.recv(_PIECE_BYTES)):
                with self._room:
                    self._bytes_under_way += len(piece)
                self.send(FrameType.DATA, piece)
        self.send(FrameType.END)

    def _wait_for_room(self) -> bool:
        with self._room:
            self._room.wait_for(lambda: self._is_aborted or self._bytes_under_way < _MOST_BYTES_UNDER_WAY)
            return not self._is_aborted

    def _deliver(self, connection: socket.socket) -> None:
        try:
            while piece := self._arrived.get():
                connection.sendall(piece)
                self.send(FrameType.TAKEN, len(piece).to_bytes(4, "big"))
            connection.shutdown(socket.SHUT_WR)
        except OSError:
            self.send(FrameType.RESET)
            self.abort()
