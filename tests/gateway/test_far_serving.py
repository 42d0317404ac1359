"""`serve` of a project on a device over SSH, whose engines are simulated."""

import signal
import socket
from urllib.parse import urlsplit

import openai
import pytest
import trustme

from edge_tuner.app.deploying.exposure import exposure_of
from edge_tuner.app.runs.following.gateway_access import GatewayAccess
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.worker_messages import ReplayStarted, RunEnded
from tests.support.gateway import HELLO, serving
from tests.support.processes import named, wait_for

KEY = "a-key-of-the-laptop"


def answers(served):
    try:
        return served.client().chat.completions.create(model="m", messages=HELLO, max_tokens=2)
    except openai.APIConnectionError:
        return None


def test_the_gateway_is_forwarded_outlives_the_link_and_stops_at_ctrl_c(fake_ssh, tmp_path):
    (project := tmp_path / "p.yaml").write_text("engine: simulated\n")
    (tmp_path / "key").write_text(KEY)
    with serving(
        project, "--device", fake_ssh.address, "--api-key-file", tmp_path / "key", key=KEY
    ) as served:
        assert "forwarded from board" in served.await_line("That is")
        assert answers(served).usage.completion_tokens == 2
        assert served.ask("/snapshot", Authorization="").status == 401
        fake_ssh.cut()
        assert not answers(served)
        fake_ssh.restore()
        wait_for(lambda: answers(served))
        assert served.snapshot()["requests"]["completed"] == 2
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 0, served.said
    wait_for(lambda: not named(fake_ssh.processes(), "simulation.server"))
    stored = (path for path in fake_ssh.home.rglob("*") if path.is_file())
    assert not [path for path in stored if KEY.encode() in path.read_bytes()]


def announced(url, **fields):
    return ReplayStarted(requests=0, duration_s=None, reshaping=(), url=url, **fields)


def test_an_address_is_shown_as_it_works_from_here(sshd):
    access = GatewayAccess(sshd.machine())
    assert access.take(announced("http://0.0.0.0:8000/v1")).url == "http://127.0.0.1:8000/v1"  # its HostName
    only_there = access.take(announced("http://127.0.0.1:8000/v1"))
    assert only_there.about_reach == "Only programs on board can reach http://127.0.0.1:8000/v1."


def test_a_forward_keeps_a_free_port_number_and_ends_with_the_run(fake_ssh):
    access = GatewayAccess(fake_ssh.machine())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with socket.create_server(("127.0.0.1", 0)) as free:
            wyoming = f"tcp://127.0.0.1:{free.getsockname()[1]}"
        started = announced(
            f"http://0.0.0.0:{taken.getsockname()[1]}/v1", wyoming_urls={"tts": wyoming}, forward=True
        )
        shown = access.take(started)
        assert shown.wyoming_urls == {"tts": wyoming}
        assert urlsplit(shown.url).port != taken.getsockname()[1]
        assert f"Other machines use http://board:{taken.getsockname()[1]}/v1." in shown.about_reach
        assert access.take(started) == shown
    access.take(RunEnded())
    socket.create_server(("127.0.0.1", urlsplit(wyoming).port)).close()


def test_tls_files_are_looked_for_on_the_device(fake_ssh):
    machine = fake_ssh.connect()
    files = {"tls_cert_file": "~/both.pem", "tls_key_file": "both.pem", "machine": machine}
    with pytest.raises(BadInputError, match="On board: Cannot read the TLS certificate"):
        exposure_of("127.0.0.1", 0, "", 1, **files)
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := fake_ssh.user_home / "both.pem"
    )
    exposure = exposure_of("127.0.0.1", 0, "", 1, **files)
    assert (exposure.tls_cert_file, exposure.tls_key_file, exposure.forward) == (str(pem), str(pem), True)
