"""Real systemd runs a deployment folder's two units, with a real llama.cpp."""

import shlex
import shutil
import sys
import threading
from pathlib import Path

import pytest

from edge_tuner.deploy.private_copy.app import app_archive
from tests.support.boards import start_board
from tests.support.gateway import HELLO, export
from tests.support.processes import alive, named, wait_for
from tests.support.ssh import write_script

__all__ = ["start_board"]

pytestmark = [pytest.mark.engines, pytest.mark.thorough, pytest.mark.timeout(600)]

MODEL = "/opt/model.gguf"


@pytest.fixture
def board(start_board, engines, gguf):
    """It has `edge-tuner` and `llama-server` on its PATH, and the model in /opt."""
    board = start_board("board")
    libraries = Path(pytest.__file__).parents[1]
    shutil.copytree(
        libraries, board.path("/opt/app"), ignore=shutil.ignore_patterns("PySide6", "mypy*", "*.pth")
    )
    board.path("/opt/app.zip").write_bytes(app_archive())
    board.run("python3", "-m", "zipfile", "-e", "/opt/app.zip", "/opt/app")
    python = Path(sys.executable).resolve()
    board.run("chmod", "o+rx", *python.parents)
    board.run(python, "-m", "venv", "--without-pip", "/opt/venv")
    (site,) = board.path("/opt/venv").glob("lib/*/site-packages")
    (site / "app.pth").write_text("/opt/app\n")
    write_script(board.path("/usr/local/bin/edge-tuner"), 'exec /opt/venv/bin/python -m edge_tuner "$@"')
    board.path("/usr/local/bin/llama-server").symlink_to(engines / "llama.cpp/bin/llama-server")
    shutil.copy(gguf, board.path(MODEL))
    return board


def install_portable(board, folder, unit):
    shutil.copytree(folder, board.path(f"/opt/edge-tuner/{unit.stem.removeprefix('edge-tuner-')}"))
    shutil.copy(unit, board.path("/etc/systemd/system"))
    board.run("systemctl", "enable", "--now", unit.name)


def install_prepared(board, folder, _unit):
    """An ordinary user prepares it in a folder with an awkward name, and root does as the command says."""
    place = '/home/ann/100% $HOME\'s "kiosk"'
    board.run("useradd", "--create-home", "ann")
    shutil.copytree(folder, board.path(place))
    board.run("chown", "-R", "ann", place)
    said = board.run("runuser", "-u", "ann", "--", "edge-tuner", "serve", place, "--prepare")
    commands = [shlex.split(line)[1:] for line in said.splitlines() if line.startswith("  sudo ")]
    assert commands
    for command in commands:
        board.run(*command)


@pytest.mark.parametrize("install", [install_portable, install_prepared])
def test_a_unit_starts_recovers_stops_and_comes_back_at_boot(board, install, gguf, tmp_path):
    folder = export(tmp_path / "d", "--model", gguf, "--engine", "llamacpp", "--set", "max_cpus=1")
    deployment = folder / "deployment.yaml"
    deployment.write_text(deployment.read_text().replace(str(gguf.parent), "/opt"))
    board.path(f"/opt/{gguf.name}").symlink_to(MODEL)
    (unit_file,) = folder.glob("*.service")
    unit = unit_file.name

    def reply(tokens=2):
        request = {"messages": HELLO, "max_tokens": tokens, "ignore_eos": True}
        return board.ask("/v1/chat/completions", request)["usage"]["completion_tokens"]

    def await_restart(count, timeout_s=120):
        wanted = {"NRestarts": str(count), "ActiveState": "active"}
        wait_for(lambda: wanted.items() <= board.unit(unit).items(), timeout_s)

    install(board, folder, unit_file)
    assert reply() == 2  # at once, since the start waits until the engine serves
    assert board.unit(unit)["StatusText"].startswith("Serving at")
    (gateway,) = named(board.processes(), "edge_tuner serve")
    assert gateway.uids().real != 0
    first_beat = board.unit(unit)["WatchdogTimestampMonotonic"]
    wait_for(lambda: board.unit(unit)["WatchdogTimestampMonotonic"] != first_beat)

    engines = named(board.processes(), "llama-server")
    gateway.kill()
    await_restart(1)
    assert (reply(), alive(engines)) == (2, [])

    engines = named(board.processes(), "llama-server")
    named(board.processes(), "edge_tuner serve")[0].suspend()
    await_restart(2, timeout_s=240)
    assert "Watchdog timeout" in board.journal(unit)
    assert (reply(), alive(engines)) == (2, [])

    replies = []
    client = threading.Thread(target=lambda: replies.append(reply(100)))
    client.start()
    wait_for(lambda: board.ask("/snapshot")["active"])
    board.run("systemctl", "stop", unit)
    client.join()
    stopped = board.unit(unit)
    assert (replies, stopped["ActiveState"], stopped["Result"]) == ([100], "inactive", "success")
    assert not named(board.processes(), "llama-server")

    board.cut_the_power()
    await_restart(0)
    assert reply() == 2
    assert "Traceback" not in board.journal(unit)
