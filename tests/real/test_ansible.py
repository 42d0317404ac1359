"""The exported playbook, run by Ansible over SSH against boards that have real systemd and real engines."""

import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from edge_tuner.deploy.unit import FLEET_UNIT
from tests.support.boards import free_port, start_board
from tests.support.gateway import HELLO
from tests.support.playbooks import Fleet
from tests.support.processes import named, wait_for

__all__ = ["start_board"]

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

ROOT = "/opt/edge-tuner-fleet"
KEY = "s3cret-$HOME-%i"
GENEROUS = {"ttfb_ms": 60_000, "tpot_ms": 350}  # A token takes some 30 ms, and 25 times that if throttled.
IMPOSSIBLE = {"ttfb_ms": 1}


def chat(model, targets, requests=1):
    return {
        "model": str(model),
        "engine": "llamacpp",
        "tuning": {"max_cpus": 1},
        "workload": {"requests": requests, "rate": 100, "input_tokens": 8, "output_tokens": 12},
        "targets": targets,
    }


def voice_assistant(model):
    models = {"stt": "whisper-tiny", "llm": str(model), "tts": "piper-en_US-ljspeech-medium"}
    return {
        "format": 2,
        "services": {name: {"model": model, "tuning": {"max_cpus": 1}} for name, model in models.items()},
        "pipeline": list(models),
        "assistant": {"max_reply_tokens": 12},
        "workload": {"source": "voice-commands", "requests": 1, "rate": 100},
        "targets": {"voice_to_voice_ms": 60_000, "ttfb_ms": 0, "rtf": 0, "underrun_ms": 0},
    }


@pytest.fixture
def fleet_of(request, engines, tmp_path):
    """Returns what makes a fleet whose boards have the tests' llama.cpp, and are sent the tests' model."""

    def make(*boards, **variables):
        usual = {
            "edge_tuner_provided": str(engines),
            "edge_tuner_environment": {"EDGE_TUNER_LLAMACPP": str(engines / "llama.cpp/bin/llama-server")},
        }
        fleet = Fleet(engines, tmp_path, boards, **usual | variables)
        request.addfinalizer(fleet.close)
        return fleet

    return make


def reply_of(board, **how):
    return board.ask("/v1/chat/completions", {"messages": HELLO, "model": "llm", "max_tokens": 2}, **how)


def served_file(board, **how):
    """Returns the name of the model's file, once the board has shown that it answers."""
    assert reply_of(board, **how)["usage"]["completion_tokens"]
    return board.ask("/serving", **how)["services"][0]["model"]["file"]


def unchanged(played):
    return {name for name, counts in played.recap.items() if not counts["changed"]}


@pytest.mark.shares_cores
def test_ansible_reads_the_whole_playbook_and_says_what_it_would_change(fleet_of, gguf):
    """It needs no board, since a check only reads."""
    entry = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    fleet = fleet_of(SimpleNamespace(name="here", inventory_entry=entry), ansible_become=False)
    export = fleet.export("export", chat(gguf, GENEROUS))
    checked = fleet.play(export, "--check")
    assert "would be tried in place of" in checked.output
    assert checked.recap["here"]["changed"] == 1
    refused = fleet.play(export, "--check", "-e", "edge_tuner_host=0.0.0.0", status=2)
    assert "needs edge_tuner_api_key" in refused.output


@pytest.mark.thorough
def test_a_board_with_no_network_gets_a_version_and_returns_to_it_after_a_miss(
    start_board, fleet_of, gguf, tmp_path
):
    model = tmp_path / "models" / "{{ 7 * 6 }} {% if %} $HOME 100%.gguf"
    model.parent.mkdir()
    shutil.copy(gguf, model)
    board = start_board("board")
    fleet = fleet_of(board, edge_tuner_api_key=KEY, edge_tuner_provided=str(model.parent))
    good = fleet.export("good", chat(model, GENEROUS))
    assert KEY not in fleet.play(good, "-vvv", "--diff").output
    assert served_file(board, key=KEY) == model.name
    unit = board.unit(FLEET_UNIT)
    assert (unit["User"], unit["UnitFileState"]) == ("edge-tuner", "enabled")

    bad = fleet.export("bad", chat(model, IMPOSSIBLE))
    missed = fleet.play(bad, status=2)
    assert "TTFB reached" in missed.output
    assert "is serving." in missed.output
    assert board.unit(FLEET_UNIT)["Environment"] == unit["Environment"]  # which names the version's folder
    assert served_file(board, key=KEY) == model.name
    assert unchanged(fleet.play(good)) == {"board"}


@pytest.mark.thorough
def test_a_slow_board_is_rolled_back_and_stops_the_roll_out(start_board, fleet_of, gguf, tmp_path):
    first, slow, last = boards = [start_board(name) for name in ("first", "slow", "last")]
    fleet = fleet_of(*boards)
    old = fleet.export("old", chat(gguf, GENEROUS))
    checked = fleet.play(old, "--check", "--diff")
    assert (len(checked.recap), unchanged(checked), first.path(ROOT).exists()) == (3, set(), False)
    fleet.play(old)
    assert [served_file(board) for board in boards] == [gguf.name] * 3
    started = [board.unit(FLEET_UNIT)["InvocationID"] for board in boards]
    assert unchanged(fleet.play(old)) == unchanged(fleet.play(old, "--check")) == {"first", "slow", "last"}
    assert [board.unit(FLEET_UNIT)["InvocationID"] for board in boards] == started

    other = tmp_path / "models" / "other.gguf"
    other.parent.mkdir()
    shutil.copy(gguf, other)
    fleet.variables["edge_tuner_provided"] = str(other.parent)
    new = fleet.export("new", chat(other, GENEROUS))
    with slow.throttled("llama-server"):
        # The slow board shares its batch with one that passes, so Ansible would go on by itself.
        missed = fleet.play(new, "-e", "edge_tuner_serial=2", status=2)
    assert "TPOT reached" in missed.output
    assert {name: counts["failed"] for name, counts in missed.recap.items()} == {"first": 0, "slow": 1}
    assert [served_file(board) for board in boards] == [other.name, gguf.name, gguf.name]
    assert last.unit(FLEET_UNIT)["InvocationID"] == started[2]
    assert [len(named(board.processes(), "llama-server")) for board in boards] == [1, 1, 1]

    assert unchanged(fleet.play(new)) == {"first"}
    assert [served_file(board) for board in boards] == [other.name] * 3


@pytest.mark.thorough
def test_no_fault_makes_an_unverified_version_count_as_good(start_board, fleet_of, gguf, engines):
    board = start_board("board")
    fleet = fleet_of(board)
    bad = fleet.export("bad", chat(engines / "smollm2-f16.gguf", IMPOSSIBLE, requests=8))
    assert "it serves nothing" in fleet.play(bad, status=2).output
    assert board.unit(FLEET_UNIT)["LoadState"] == "not-found"
    assert not named(board.processes(), "llama-server")
    good = fleet.export("good", chat(gguf, GENEROUS))
    fleet.play(good)

    def interrupt_its_trial():
        with fleet.start(bad) as ansible:
            wait_for(lambda: named(board.processes(), "edge_tuner verify"), timeout_s=300)
            os.killpg(ansible.pid, signal.SIGKILL)
        assert served_file(board) == "smollm2-f16.gguf"

    interrupt_its_trial()
    board.cut_the_power()
    wait_for(lambda: board.unit(FLEET_UNIT)["ActiveState"] == "active", timeout_s=120)
    assert served_file(board) == gguf.name
    for export, status in ((good, 0), (bad, 2)):
        interrupt_its_trial()
        fleet.play(export, status=status)
        assert served_file(board) == gguf.name

    started = board.unit(FLEET_UNIT)["InvocationID"]
    no_engine = json.dumps({"edge_tuner_environment": {"HF_TOKEN": "hf_hidden"}})
    output = fleet.play(good, "-vvv", "-e", no_engine, status=2).output
    assert "llama.cpp is not on this device, and cannot be installed" in output
    assert "hf_hidden" not in output
    assert board.unit(FLEET_UNIT)["InvocationID"] == started

    no_start = json.dumps({"edge_tuner_serve_options": ["--wyoming-port", 10300], "edge_tuner_port": 8001})
    assert "Wyoming is for speech" in fleet.play(good, "-e", no_start, status=2).output
    assert served_file(board) == gguf.name
    assert len(list(board.path(ROOT).glob("versions/*"))) == 2
    assert sum(path.stat().st_size for path in board.path(ROOT).glob("sent/*")) < 1.1 * gguf.stat().st_size

    for key in ("first-key", "second-key"):
        fleet.play(good, "-e", f"edge_tuner_api_key={key}")
        assert served_file(board, key=key) == gguf.name


@pytest.mark.thorough
def test_a_roll_back_returns_to_the_earlier_build_of_edge_tuner(start_board, fleet_of, gguf):
    board = start_board("board")
    fleet = fleet_of(board)
    fleet.play(fleet.export("old", chat(gguf, GENEROUS)))
    (old_app,) = board.path(ROOT).glob("apps/*")
    new = fleet.export("new", chat(gguf, IMPOSSIBLE))
    manifest = new / "roles/edge_tuner/files/export.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"build": "0123456789abcdef"}))
    fleet.play(new, status=2)
    assert len(list(board.path(ROOT).glob("apps/*"))) == 2
    (gateway,) = named(board.processes(), "edge_tuner serve")
    assert f"/apps/{old_app.name}/" in gateway.cmdline()[0]


@pytest.mark.thorough
@pytest.mark.usefixtures("faster_whisper", "piper")
def test_a_voice_pipeline_is_downloaded_by_one_board_and_sent_to_another_with_no_network(
    start_board, fleet_of, gguf, tmp_path
):
    online = start_board("online", online=True)
    port = free_port()
    reaching = ("SSL_CERT_FILE", "HF_ENDPOINT", "HF_HUB_DISABLE_XET", "https_proxy")
    environment = {name: os.environ[name] for name in reaching if name in os.environ}
    fleet = fleet_of(online, edge_tuner_port=port, edge_tuner_environment=environment)
    # On this route, the engine that the test can reach is always conda-forge's.
    environment["EDGE_TUNER_GITHUB_API"] = os.environ["EDGE_TUNER_GITHUB_API"]
    export = fleet.export("voice", voice_assistant(gguf))
    fleet.play(export)
    assert reply_of(online, port=port)["choices"]
    assert unchanged(fleet.play(export)) == {"online"}

    archive = tmp_path / "engines.tar"
    subprocess.run(["tar", "-C", online.path(ROOT), "-cf", archive, "engines"], check=True)
    online.close()
    offline = start_board("offline")
    fleet = fleet_of(
        offline,
        edge_tuner_models_from="control",
        edge_tuner_engine_archive=str(archive),
        edge_tuner_environment={},
        edge_tuner_serve_options=["--wyoming-port", 10300],
    )
    fleet.play(export)
    archive.unlink()  # A later version must not need it.
    fleet.play(export, "-e", "edge_tuner_port=8001")
    services = offline.ask("/serving", port=8001)["services"]
    assert {service["engine"] for service in services} == {"faster-whisper", "llamacpp", "piper"}
    assert "Wyoming at tcp://127.0.0.1:10301" in offline.journal(FLEET_UNIT)
