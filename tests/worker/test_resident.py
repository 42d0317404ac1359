"""Jobs on a device whose link comes and goes. The engines are simulated, and all else is real."""

import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from edge_tuner.app.runs.orders import run_order
from edge_tuner.machine.far import link
from edge_tuner.machine.sending.sender import send_path
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.results.stored import open_run, read_listed_run
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.workload import Message
from edge_tuner.worker.resident import door
from edge_tuner.worker.resident.resident import IDLE_VARIABLE
from tests.support.far_jobs import Client, contents, engines, requests_on, residents, runs_on
from tests.support.processes import alive, wait_for
from tests.support.ssh import CHECKOUT, write_script

ENDLESS = {"requests": 20_000}
PROMPT = ((Message(role="user", content="Hello"),),)


@pytest.fixture
def device(fake_ssh, monkeypatch):
    monkeypatch.setattr(link, "RETRY_AFTER_S", (0.05,))
    return fake_ssh


@pytest.fixture
def connect(device):
    clients = []

    def connect():
        clients.append(Client(device.address))
        return clients[-1]

    yield connect
    for client in clients:
        client.controller.shut_down()


def start_endless_run(client):
    client.controller.start(client.setup(**ENDLESS))
    client.wait(lambda: client.controller.live.closed)
    return client.controller.live


def assert_shows_all_once(live):
    stored = open_run(Path(live.ended.folder))
    assert sorted(record.id for record in live.closed) == sorted(record.id for record in stored.records)
    assert live.tally.samples == stored.tally.samples


def link_command(device, *arguments, **options):
    variables = {**device.environment}
    command = [device.bin / "edge-tuner", "_link", *arguments]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=False, **options)


def test_a_view_catches_up_after_each_cut_and_a_stop_waits_for_the_link(device, connect):
    client = connect()
    controller = client.controller
    live = start_endless_run(client)
    for is_last in (False, True):
        device.cut()
        client.wait(lambda: controller.link_down)
        seen = len(live.closed)
        wait_for(lambda seen=seen: requests_on(device) > seen + 8)
        if is_last:
            controller.stop()
            assert (controller.stop_is_unsent, controller.running) == (True, True)
        device.restore()
        client.wait(lambda seen=seen: len(live.closed) > seen + 8)
    assert client.finish().run.state == "stopped"
    assert controller.live is live
    assert_shows_all_once(live)
    assert contents(Path(live.ended.folder)) == contents(runs_on(device)[0])


def test_a_series_ends_by_itself_and_is_told_of_by_a_later_resident(device, connect):
    device.environment[IDLE_VARIABLE] = 1
    client = connect()
    client.controller.start(client.setup(requests=8), rounds=3)
    client.wait(lambda: client.controller.live.statuses)
    device.cut()
    wait_for(lambda: not device.processes())
    assert [read_listed_run(folder).info.state for folder in runs_on(device)] == ["finished"] * 3
    device.restore()
    client.finish()
    assert list(map(contents, client.repeats[0])) == list(map(contents, runs_on(device)))
    assert_shows_all_once(client.controller.live)
    client.wait(lambda: not client.controller.has_engines)


def test_a_job_that_is_sent_again_after_a_cut_starts_once(device, connect):
    client = connect()
    client.controller._worker._far._is_cut_off = True  # It never hears that the job began.
    client.controller.start(client.setup(requests=4))
    wait_for(lambda: runs_on(device))
    device.cut()
    client.wait(lambda: client.controller.link_down)
    device.restore()
    assert client.finish().run.state == "finished"
    assert len(runs_on(device)) == 1
    assert_shows_all_once(client.controller.live)


def test_a_second_client_can_neither_start_nor_stop_anything_until_it_follows(device, connect):
    first = connect()
    second = connect()
    start_endless_run(first)
    assert second.wait(lambda: second.controller.found).kind == "run"
    second.controller.stop_engines()
    second.controller.run_in_turn([run_order(second.setup(requests=1))])
    assert "is busy with a run of" in second.finish().error
    seen = requests_on(device)
    wait_for(lambda: requests_on(device) > seen + 8)

    second.controller.follow()
    second.wait(lambda: len(second.controller.live.closed) > seen)
    second.controller.stop()
    for client in (first, second):
        assert client.finish().run.state == "stopped"
        assert_shows_all_once(client.controller.live)
    assert first.controller.folders == second.controller.folders


def test_warm_engines_are_their_clients_until_it_leaves(device, connect):
    first = connect()
    second = connect()
    first.controller.ask(first.setup(), PROMPT)
    assert first.wait(lambda: first.answers)[0].error == ""
    second.controller.start(second.setup(requests=1))
    assert "Another copy of Edge Tuner is running engines" in second.finish().error
    first.controller.shut_down()
    assert not engines(device)
    second.controller.start(second.setup(requests=1))
    assert second.finish().run.state == "finished"


def test_serving_goes_on_with_no_client(device, connect):
    device.environment[IDLE_VARIABLE] = 0.5
    first = connect()
    first.controller.serve(first.setup(), Exposure(port=0, api_key="a-secret-key"))
    first.wait(lambda: first.controller.can_be_asked)
    first.controller.leave()
    first.host.machine.close()
    samples = runs_on(device)[0] / "samples.jsonl"
    before = samples.read_bytes().count(b"\n")
    wait_for(lambda: samples.read_bytes().count(b"\n") > before + 2)

    second = connect()
    second.controller.follow()
    second.wait(lambda: second.controller.can_be_asked)
    second.controller.ask(second.setup(), PROMPT)
    assert second.wait(lambda: second.answers)[0].error == ""
    second.controller.stop()
    assert second.finish().run.summary.requests.completed == 1
    assert not [path for path, content in contents(device.home).items() if b"a-secret-key" in content]


def test_the_engines_of_a_killed_resident_end_and_its_client_is_told(device, connect):
    client = connect()
    start_endless_run(client)
    started = [*engines(device), *engines(device)[0].children()]
    residents(device)[0].kill()
    ended = client.finish()
    assert "ended unexpectedly" in ended.error
    assert open_run(Path(ended.folder)).info.partial
    wait_for(lambda: not alive(started))
    client.wait(lambda: not client.controller.has_engines)


def test_relays_that_start_together_share_one_private_resident_however_long_its_path(device):
    home = device.folder / ("long" * 40)
    device.environment["EDGE_TUNER_HOME"] = home
    relays = [link_command(device, stdin=subprocess.PIPE) for _ in range(3)]
    assert all(b"edge-tuner-link" in relay.stdout.readline() for relay in relays)
    (resident,) = residents(device)
    assert os.getsid(resident.pid) == resident.pid
    assert stat.S_IMODE((home / "resident").stat().st_mode) == 0o700
    for relay in relays:
        relay.communicate()
    assert link_command(device, "--stop").communicate()[0] == b""
    wait_for(lambda: not alive([resident]), timeout_s=5)


def test_a_resident_with_a_job_yields_to_no_other_version(device, connect, monkeypatch):
    client = connect()
    start_endless_run(client)
    stopping = link_command(device, "--stop")
    assert stopping.communicate()[0].startswith(b"a run of ")
    assert stopping.returncode == 75
    monkeypatch.setenv("EDGE_TUNER_HOME", str(device.home))
    monkeypatch.setattr(door, "fingerprint", lambda: "another")
    with pytest.raises(door.ResidentIsBusyError):
        door.enter()
    door.dismiss(force=True)
    assert [read_listed_run(folder).info.state for folder in runs_on(device)] == ["stopped"]


def test_an_idle_resident_gives_way_to_a_login_with_other_variables(device):
    def resident_variable():
        link_command(device, stdin=subprocess.DEVNULL).communicate()
        return [resident.environ().get("CHANGED") for resident in residents(device)]

    assert resident_variable() == [None]
    device.environment["CHANGED"] = "yes"
    wait_for(lambda: resident_variable() == ["yes"])


@pytest.mark.parametrize("wrapper", [["missing-systemd-run"], ["false"]])
def test_a_resident_that_cannot_start_in_any_way_is_an_error(monkeypatch, wrapper):
    broken = [sys.executable, "-c", "raise SystemExit('No module named uvloop')"]
    monkeypatch.setattr(door, "_wrappers", lambda: [wrapper, broken])
    with pytest.raises(door.EdgeTunerError, match=r"cannot start\. No module named uvloop"):
        door.enter()


IMPATIENT_RELAY = """
import runpy
from importlib import import_module
door = import_module(".resident.door", "edge_tuner.worker")  # Its whole name would pass for the resident.
enter = door.enter
def enter_and_lose_patience():
    connection = enter()
    door._PATIENCE_S = 2
    door._CHECK_EVERY_S = 0.05
    return connection
door.enter = enter_and_lose_patience
runpy.run_module("edge_tuner", run_name="__main__")
"""


def test_a_resident_that_hangs_behind_a_sound_link_fails_its_calls_and_is_used_when_it_wakes(device):
    relay = shlex.join([sys.executable, "-c", IMPATIENT_RELAY])
    write_script(device.bin / "edge-tuner", f'PYTHONPATH={CHECKOUT} exec {relay} "$@"')
    machine = device.connect()
    [resident] = residents(device)
    resident.suspend()
    with pytest.raises(LinkDownError, match="The worker on the device does not answer"):
        machine.models.cached()
    resident.resume()
    wait_for(lambda: machine.link.status == "up")
    assert (machine.models.cached(), residents(device)) == ({}, [resident])


def test_a_file_is_taken_only_once_the_run_has_ended(connect, tmp_path):
    def send():
        return send_path(client.host.machine, path, on_progress=print, cancelled=lambda: False)

    (path := tmp_path / "load.csv").write_text("prompt\nHello\n")
    client = connect()
    start_endless_run(client)
    with pytest.raises(EdgeTunerError, match=r"busy with a run of .* would skew its timings"):
        send()
    client.controller.stop()
    client.finish()
    assert Path(send()).read_text() == path.read_text()
