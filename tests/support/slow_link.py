"""A TCP proxy on loopback that stands for a network. It can delay, cut and freeze what passes through."""

import queue
import socket
import threading
import time
from contextlib import suppress

from edge_tuner.machine.far.sockets import accept_forever, hang_up, in_background


class SlowLink:
    """`round_trip_s` is split evenly between the two directions. TCP's own handshake costs one too."""

    def __init__(self, target_port, round_trip_s=0.0):
        self.round_trip_s = round_trip_s
        self.connections = 0
        self._target_port = target_port
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        accept_forever(self._listener, self._join)

    def cut(self):
        """Ends every connection, and each new one until `restore`."""
        self._is_cut = True
        while self._sockets:
            hang_up(self._sockets.pop())

    def freeze(self):
        """Passes nothing on and tells neither end, as when a laptop leaves its network."""
        self._flowing.clear()

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        hang_up(self._listener)
        self.cut()
        self._flowing.set()

    def _join(self, near):
        self.connections += 1
        time.sleep(self.round_trip_s)
        with near, suppress(OSError), socket.socket() as far:
            self._sockets += [near, far]
            if self._is_cut:
                return
            far.connect(("127.0.0.1", self._target_port))
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            backwards = in_background("slow link", self._carry, far, near)
            self._carry(near, far)
            backwards.join()

    def _carry(self, source, sink):
        under_way = queue.SimpleQueue()
        delivering = in_background("slow link", self._deliver, under_way, sink)
        with suppress(OSError):
            while piece := source.recv(262_144):
                under_way.put((time.monotonic() + self.round_trip_s / 2, piece))
        under_way.put(None)
        delivering.join()

    def _deliver(self, under_way, sink):
        with suppress(OSError):
            for due, piece in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self._flowing.wait()
                sink.sendall(piece)
            self._flowing.wait()
            sink.shutdown(socket.SHUT_WR)
