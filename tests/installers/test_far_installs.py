"""Installing on a far device, from a loopback publisher that only the device has been told of."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_tuner.app.installing.changes import install, make_offer
from edge_tuner.app.installing.routes import read_catalogue
from edge_tuner.app.project.sources import read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import NoInternetError, UnreachableError
from tests.support.processes import cli_json, named, wait_for
from tests.support.publisher import contents, far_publisher

__all__ = ["far_publisher"]


def offer_on(host, route="llamacpp-conda"):
    routes = [status for status in read_catalogue(host).routes if status.name == route]
    return make_offer(host, routes, print, lambda: False, model=False)


def test_a_link_that_drops_in_a_download_leaves_no_file_and_no_process(far_publisher, fake_ssh):
    far_publisher.faults[".tar.bz2"] = "stalled"
    host = read_host(fake_ssh.connect())
    offer = offer_on(host)
    assert list(offer.disk_needs) == [str(fake_ssh.home / "engines")]
    with ThreadPoolExecutor() as threads:
        installing = threads.submit(install, host, offer, print, lambda: False)
        assert far_publisher.stalling.wait(60)
        assert contents(fake_ssh.home) == ["llamacpp"]
        assert named(fake_ssh.processes(), "installing.job")
        fake_ssh.cut()
    assert isinstance(installing.exception(), UnreachableError)
    assert "removes whatever it had not finished" in str(installing.exception())
    wait_for(lambda: not (contents(fake_ssh.home) or named(fake_ssh.processes(), "installing.job")))


def test_a_machine_that_can_look_up_no_publisher_is_said_to_have_no_internet(monkeypatch):
    def find_nothing(*_):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    for variable in [name for name in os.environ if name.lower() == "https_proxy"]:
        monkeypatch.delenv(variable)
    monkeypatch.setattr(socket, "getaddrinfo", find_nothing)
    with pytest.raises(NoInternetError, match=r"This machine has no internet.*Connect it to a network"):
        offer_on(read_host(LOCAL))


def test_setup_installs_lists_and_removes_on_the_device_alone(far_publisher, fake_ssh, home):
    there = ("--device", fake_ssh.address)
    done = cli_json("setup", "llamacpp-conda", "--yes", *there)
    assert done["engine"]["path"].startswith(f"{fake_ssh.home}/engines/llamacpp-")
    assert done["next_command"].endswith(f"{done['model']['path']} --device {fake_ssh.address}")
    assert not (home / "engines").exists()
    assert cli_json("setup", "--list", *there)["folder"] == str(fake_ssh.home / "engines")
    assert cli_json("setup", "--remove", "--yes", *there) == {"removed": [done["engine"], done["model"]]}
    assert not contents(fake_ssh.home)
