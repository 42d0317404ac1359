"""`edge-tuner verify` against scripted engines, with and without the gateway."""

import json
import signal
import socket
import time
from contextlib import ExitStack

import pytest

from edge_tuner.app.deploying.verifying import read_standard, verify_devices
from edge_tuner.results.verifying.wording import verification_json
from edge_tuner.storage.files.document import to_json
from tests.support import wyoming_server
from tests.support.gateway import export, serving
from tests.support.pipelines import scripted_assistant
from tests.support.processes import alive, cli, cli_json, descendants, start_cli, wait_for
from tests.support.servers import ScriptedEngine, prompt_of

QUICK = ("--set", "requests=6", "--set", "rate=100", "--set", "output_tokens=1")
PATIENT = ("--set", "ttfb_ms=60000")


@pytest.fixture
def closed_port():
    """The URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_each_device_of_a_fleet_gets_its_own_verdict_without_waiting_for_a_hung_one(
    tmp_path, server, closed_port
):
    options = ("--endpoint", server.url, *QUICK, *PATIENT, "--set", "stall_s=60")
    standard = read_standard(export(tmp_path / "d", *options))
    with ExitStack() as stack:
        good, hung, failing, other = (stack.enter_context(ScriptedEngine()) for _ in range(4))
        hung.untimed_script = hung.hang
        failing.script = lambda handler, _: handler.reply(500, {"error": {"message": "No memory."}})
        other.models = [{"id": "/models/other.gguf"}]
        server.keys.clear()
        told = []
        result = verify_devices(
            standard,
            [hung.url, good.url, failing.url, other.url, closed_port, f"{good.url}/v1"],
            on_device=told.append,
            cancelled=lambda: len(told) == 4,
        )
    assert (result.unchecked, result.passed) == ((hung.url,), False)
    assert [device.passed for device in result.devices] == [True, False, False, False]
    assert "6 of 6 requests did not complete" in result.devices[1].reasons[0]
    assert "No memory." in result.devices[1].reasons[0]
    assert [device.causes for device in result.devices[1:]] == [
        ("failing",),
        ("another model",),
        ("unreachable",),
    ]
    assert len(good.bodies) == 6
    assert not server.keys  # The folder names this server, but the user did not.


def test_a_device_that_hangs_in_the_middle_costs_one_stall(tmp_path, server):
    options = (*QUICK, *PATIENT, "--set", "stall_s=1", "--set", "mode=concurrency", "--set", "concurrency=1")
    folder = export(tmp_path / "d", "--endpoint", server.url, *options)
    server.script = lambda handler, body: (server.hang if len(server.bodies) > 1 else server.stream)(
        handler, body
    )
    [device] = cli_json("verify", folder, "--endpoint", server.url, status=4)["devices"]
    assert device["causes"] == ["hung"]
    assert len(server.bodies) <= 3


def test_a_slower_device_is_named_in_the_table_and_no_prompt_is_sent_twice(tmp_path, server):
    options = ("--endpoint", server.url, *QUICK, *PATIENT)
    measured = cli_json("run", *options)
    folder = export(tmp_path / "d", *options)

    def slowly(handler, body):
        time.sleep(0.4 + 3 * measured["ttfb_ms"]["p99"] / 1000)
        server.stream(handler, body)

    server.script = slowly
    (tmp_path / "devices").write_text(server.url)
    printed = cli("verify", folder, "--endpoints-file", tmp_path / "devices", status=4).stdout
    assert printed.splitlines()[1].split()[:5] == [server.url, "FAILED", "6", "of", "6"]
    assert "times the measured run's" in printed
    assert printed.endswith(f"1 of 1 device fell short: {server.url}.\n")
    assert len({prompt_of(body)[:40] for body in server.bodies}) == 12


def test_a_key_that_a_device_quotes_in_its_errors_is_hidden(tmp_path, server):
    standard = read_standard(export(tmp_path / "d", "--endpoint", server.url, *QUICK))
    (tmp_path / "key").write_text("sesame-0123456789")

    def quote_key(handler, _body):
        handler.reply(500, {"error": {"message": f"{handler.headers['Authorization'].split()[1]} is spent."}})

    with ScriptedEngine() as at_once:
        server.script = at_once.untimed_script = quote_key
        result = verify_devices(standard, [server.url, at_once.url], key_file=str(tmp_path / "key"))
    assert all("is spent" in device.reasons[0] for device in result.devices)
    assert b"sesame" not in to_json(verification_json(result))


def test_a_device_whose_context_shortens_the_prompts_does_not_pass(tmp_path, server):
    options = ("--endpoint", server.url, *QUICK, *PATIENT, "--set", "input_tokens=400")
    cli("run", *options)
    standard = read_standard(export(tmp_path / "d", *options))
    server.models = [{"id": "scripted", "max_model_len": 64}]
    [device] = verify_devices(standard, [server.url]).devices
    assert device.causes[0] == "smaller context"
    assert device.reasons[0].startswith("Its context holds 64 tokens")


def test_a_gateway_reports_what_it_serves_to_those_who_have_its_key(tmp_path, server):
    options = ("--endpoint", server.url, *QUICK, *PATIENT)
    folder = export(tmp_path / "d", *options)
    (tmp_path / "key").write_text("sesame\n")
    keyed = ("--api-key-file", tmp_path / "key")
    with serving(folder, *keyed, key="sesame") as served:
        assert served.ask("/serving", Authorization="").status == 401
        result = cli_json("verify", folder, "--endpoint", served.url, *keyed)
        [keyless] = cli_json("verify", folder, "--endpoint", served.url, status=4)["devices"]

        def serve_another_client_too(handler, body):
            server.script = server.stream
            served.ask("/v1/completions", {"prompt": "Hello", "max_tokens": 1, "stream": True})
            server.stream(handler, body)

        server.script = serve_another_client_too
        newer = export(tmp_path / "newer", *options, "--set", "max_inflight=2")
        [drifted] = cli_json("verify", newer, "--endpoint", served.url, *keyed, status=4)["devices"]
    [device] = result["devices"]
    assert (device["passed"], device["reasons"], device["requests"]["completed"]) == (True, [], 6)
    assert device.keys() >= cli_json("run", *options).keys()
    assert device["serving"]["deployment"] == result["deployment"]
    assert device["serving"]["services"][0]["model"]["id"] == "scripted"
    assert device["serving"]["device"]["host"] == socket.gethostname()
    assert not [note for note in device["notes"] if "other clients" in note]
    assert "sesame" not in json.dumps(result)
    assert keyless["causes"] == ["wrong key"]
    assert drifted["causes"] == ["another deployment"]
    assert "It also served 1 request of other clients." in drifted["notes"]


def test_a_pipeline_is_replayed_through_the_gateway_or_on_its_bare_servers(tmp_path, monkeypatch):
    # The folder has no recordings, so each device speaks the sentences, which must be audible.
    monkeypatch.setattr(wyoming_server, "TENTH", b"\0\x20\0\x20\0\xe0" * 735)
    with scripted_assistant() as servers:
        turns = ("--set", "requests=2", "--set", "think_s=0", "--set", "voice_to_voice_ms=60000")
        folder = export(tmp_path / "d", *servers.options("stt", "llm", "tts"), *turns)
        bare = ",".join(f"{name}={getattr(servers, name).url}" for name in ("stt", "llm", "tts"))
        with serving(folder) as served:
            devices = cli_json("verify", folder, "--endpoint", served.url, bare)["devices"]
        system_prompts = {body["messages"][0]["content"] for body in servers.llm.bodies}
        assert "each of stt, llm, tts" in cli("verify", folder, "--endpoint", "llm=kiosk", status=2).stderr
    for device in devices:
        assert (device["task"], device["requests"]["completed"]) == ("pipeline", 2)
        assert device["services"]["tts"]["requests"]["completed"] == 4
        assert device["voice_to_voice_ms"]["p50"] > 0
    assert len(system_prompts) == 2  # so that no visit finds another's turns in a prefix cache


def test_services_side_by_side_are_each_held_to_their_own_targets(tmp_path):
    with scripted_assistant() as servers:
        services = {
            "llm": {"model": "scripted", "endpoints": [servers.llm.url], "targets": {"ttfb_ms": 60000}},
            "tts": {"model": "v", "task": "speak", "endpoints": [servers.tts.url], "targets": {"rtf": 1e-9}},
        }
        project = {"format": 2, "services": services, "workload": {"requests": 3, "rate": 100}}
        (tmp_path / "p.yaml").write_text(json.dumps(project))
        folder = export(tmp_path / "d", tmp_path / "p.yaml")

        def slowly(handler, data, speak=servers.tts.speak):
            time.sleep(0.2)  # which is more than any round trip that is allowed for
            speak(handler, data)

        servers.tts.speak = slowly
        bare = f"llm={servers.llm.url},tts={servers.tts.url}"
        [device] = cli_json("verify", folder, "--endpoint", bare, status=4)["devices"]
    assert device["requests"]["completed"] == 6
    assert [reason.partition(" missed")[0] for reason in device["reasons"]] == ["tts: 3 of 3 requests"]


def test_ctrl_c_prints_what_is_known_and_leaves_nothing_running(tmp_path, server, closed_port):
    folder = export(tmp_path / "d", "--endpoint", server.url, *QUICK)
    server.script = server.hang
    with start_cli("verify", folder, "--endpoint", server.url, closed_port) as process:
        while closed_port not in (line := process.stderr.readline()):
            assert line
        children = descendants(process.pid)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "It was stopped with 1 device unchecked." in printed
    assert children
    wait_for(lambda: not alive(children))
