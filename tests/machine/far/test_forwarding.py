import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from edge_tuner.machine.far.sockets import accept_forever, hang_up, in_background
from edge_tuner.schema.errors import PortTakenError
from tests.support.processes import named, wait_for


@pytest.fixture
def echo_port():
    def echo(connection):
        with connection, suppress(OSError):
            while piece := connection.recv(65_536):
                connection.sendall(piece)

    listener = socket.create_server(("127.0.0.1", 0))
    accept_forever(listener, echo)
    yield listener.getsockname()[1]
    hang_up(listener)


def exchange(port, data):
    """Sends all of the data, closes that direction, and returns what comes back."""

    def send():
        with suppress(OSError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        in_background("sender", send)
        with suppress(ConnectionResetError), connection.makefile("rb") as stream:
            return stream.read()
    return b""


def test_connections_side_by_side_arrive_whole_through_the_one_login(sshd, echo_port):
    forward = sshd.connect().forward(echo_port)
    sent = [random.Random(seed).randbytes(2_000_000) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda data: exchange(forward.port, data), sent)) == sent
    assert sshd.network.connections == 1
    listening = [found.laddr for found in psutil.Process().net_connections() if found.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == forward.port] == ["127.0.0.1"]


def test_a_client_that_does_not_read_holds_up_only_itself(fake_ssh, echo_port):
    machine = fake_ssh.connect()
    forward = machine.forward(echo_port)
    with socket.create_connection(("127.0.0.1", forward.port), timeout=0.5) as stalled:
        with pytest.raises(TimeoutError):
            stalled.sendall(bytes(200_000_000))
        assert exchange(forward.port, b"hello") == b"hello"
        assert machine.models.cached() == {}


def test_the_same_port_works_again_after_a_reconnect(fake_ssh, echo_port):
    machine = fake_ssh.connect()
    forward = machine.forward(echo_port)
    with socket.create_connection(("127.0.0.1", forward.port), timeout=30) as open_connection:
        open_connection.sendall(b"a")
        assert open_connection.recv(1) == b"a"
        fake_ssh.cut()
        assert open_connection.recv(1) == b""
    assert exchange(forward.port, b"down") == b""
    fake_ssh.restore()
    wait_for(lambda: machine.link.status == "up")
    assert exchange(forward.port, b"back") == b"back"


def test_forwarding_needs_nothing_of_the_worker(fake_ssh, echo_port):
    forward = fake_ssh.connect().forward(echo_port)
    (resident,) = named(fake_ssh.processes(), "worker.resident")
    resident.suspend()
    assert exchange(forward.port, b"hello") == b"hello"


def test_a_closed_port_on_the_device_closes_the_connection(fake_ssh):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert exchange(fake_ssh.connect().forward(closed.getsockname()[1]).port, b"hello") == b""


def test_a_taken_port_is_named_and_a_closed_forward_frees_its_own(fake_ssh, echo_port):
    machine = fake_ssh.machine()
    forward = machine.forward(echo_port)
    with pytest.raises(PortTakenError, match=f"Cannot open port {forward.port} on this machine"):
        machine.forward(echo_port, forward.port)
    forward.close()
    assert machine.forward(echo_port, forward.port).port == forward.port


def test_the_relay_loads_nothing_heavy():
    program = "import sys, edge_tuner.worker.far_entry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "edge_tuner.worker.relay" in loaded
    assert not {"asyncio", "msgspec", "psutil", "ssl"} & set(loaded)
