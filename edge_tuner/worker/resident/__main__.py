"""The resident worker's process. A relay starts it, with the lock and the open socket."""

import os
import socket
import sys

from edge_tuner.session.loop import run_loop
from edge_tuner.storage.log import logging_to_file
from edge_tuner.worker.resident.resident import Resident

# A thread that answers a call hands the interpreter back to the loop, which times requests, after this long.
_SWITCH_INTERVAL_S = 0.0005


async def _serve(listener: socket.socket, login: str) -> None:
    await Resident(listener, login).serve()


def main() -> None:
    lock, listener = map(int, sys.argv[1:3])
    for descriptor in (lock, listener):
        os.set_inheritable(descriptor, False)  # An engine that held either would keep the next resident out.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with logging_to_file("resident"):
        run_loop(_serve(socket.socket(fileno=listener), sys.argv[3]))


if __name__ == "__main__":
    main()
