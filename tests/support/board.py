"""A device behind a real sshd, which has a stand-in for llama.cpp, and none of the test's files."""

import pytest

from tests.support.publisher import program
from tests.support.ssh import need_openssh


@pytest.fixture
def board(start_sshd):
    need_openssh(namespaces=True)
    board = start_sshd()
    (server := board.bin / "llama-server").write_bytes(program("fake_llama_server.py"))
    server.chmod(0o755)
    board.environment["EDGE_TUNER_LLAMACPP"] = server
    return board


def arrived_bytes(device):
    """Returns how much its unfinished transfers have written."""
    return sum(path.stat().st_size for path in device.home.glob("sent/.partial-*/*"))
