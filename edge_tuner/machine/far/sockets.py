"""Blocking sockets that several threads share."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress


def in_background(name: str, work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def accept_forever(listener: socket.socket, serve: Callable[[socket.socket], object]) -> None:
    """Serves each connection on a thread of its own, until the listener is hung up. It returns at once."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                with suppress(ConnectionAbortedError):
                    in_background("connection", serve, listener.accept()[0])

    in_background("listener", accept)


def hang_up(connection: socket.socket) -> None:
    """Closes a socket, and wakes the threads that wait on it, which closing alone does not."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
