"""`edge-tuner _link`, the internal command that the laptop starts on the device."""

import socket
from collections.abc import Sequence

from edge_tuner.machine.far.sockets import in_background
from edge_tuner.machine.far.wire import Greeting
from edge_tuner.worker.relay import relay


def main(arguments: Sequence[str]) -> None:
    if "--greeting" in arguments:
        print(Greeting.ours())
        return
    from edge_tuner.machine.far.server import serve_client
    from edge_tuner.machine.local import LOCAL

    relays_end, servers_end = socket.socketpair()
    serving = in_background("server", serve_client, servers_end, LOCAL, LOCAL.open_worker)
    relay(relays_end)
    serving.join()
