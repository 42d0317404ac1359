"""A port on this machine's loopback that leads to a port on the device's."""

import socket
from contextlib import suppress

from edge_tuner.machine.far.link import Link
from edge_tuner.machine.far.sockets import accept_forever, hang_up
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.schema.errors import PortTakenError


class Forward:
    """It keeps its port while the link is down, and meanwhile closes each connection at once."""

    def __init__(self, link: Link, device_port: int, local_port: int, device_host: str) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", local_port))
        except OSError as error:
            raise PortTakenError(
                f"Cannot open port {local_port} on this machine: {error.strerror}."
            ) from None
        self.port: int = self._listener.getsockname()[1]
        self._link = link
        self._device_host = device_host
        self._device_port = device_port
        self._connections: set[socket.socket] = set()
        accept_forever(self._listener, self._carry)

    def close(self) -> None:
        for open_socket in (self._listener, *self._connections.copy()):
            hang_up(open_socket)

    def _carry(self, connection: socket.socket) -> None:
        self._connections.add(connection)
        with connection, suppress(LinkDownError):
            self._link.connection().tunnels.carry(connection, self._device_host, self._device_port)
        self._connections.discard(connection)
