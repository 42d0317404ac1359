"""Real Ollama, as a private instance that Edge Tuner starts."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from edge_tuner.app.device.doctor import diagnose_engines, inspect_engines
from edge_tuner.app.project.sources import read_host
from edge_tuner.engines.programs import find_installation
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.units import MIB
from edge_tuner.storage.settings import Settings
from tests.support.builders import write_gguf
from tests.support.gateway import HELLO, export, serving
from tests.support.ollama_store import state_of, store_model
from tests.support.processes import alive, cli, cli_json, descendants, json_lines, wait_for
from tests.support.window import click, click_text, pick
from tests.support.window import export as export_in_window

pytestmark = [
    pytest.mark.engines,
    pytest.mark.shares_cores,
    pytest.mark.timeout(600),
    pytest.mark.usefixtures("ollama"),
]

SMALL_PLAN = "--engine", "ollama", "--set", "max_cpus=1", "--set", "max_model_len_stage0=256"
SMALL_LOAD = "--requests", 2, "--concurrency", 2, "--input-tokens", 40, "--output-tokens", 4


def loaded_with(log):
    """Returns the settings with which Ollama says that it loaded the model."""
    (request,) = re.findall(r"Operation:commit .*", log)
    return dict(re.findall(r"(\w+):(\S*)", request))


def test_doctor_finds_it_and_its_version():
    installation = find_installation(KINDS["ollama"], Settings())
    (finding,) = [
        entry
        for entry in diagnose_engines(inspect_engines(read_host(LOCAL), [installation]))
        if entry.engine == "ollama"
    ]
    assert (finding.usable, finding.version, finding.problems) == (True, "0.24.0", ())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            ["max_num_seqs=3", "kv_dtype=q8_0", "max_num_batched_tokens=64"],
            {
                "Parallel": "3",
                "KvSize": "768",
                "KvCacheType": "q8_0",
                "BatchSize": "64",
                "FlashAttention": "Enabled",
            },
        ),
        (
            ["max_num_seqs=1", "flash_attention=off"],
            {"Parallel": "1", "KvSize": "256", "FlashAttention": "Disabled"},
        ),
    ],
)
def test_it_runs_with_the_planned_settings_and_cache(gguf, tmp_path, settings, expected):
    options = *SMALL_PLAN, "--model", gguf, *(f"--set={setting}" for setting in settings)
    (promised,) = cli_json("plan", *options)["engines"]
    run = cli_json("run", *options, *SMALL_LOAD, "--out", tmp_path / "run")
    assert (run["engine"], run["simulated"], run["requests"]["completed"]) == ("ollama", False, 2)
    log = (tmp_path / "run/engine-0.log").read_text()
    assert loaded_with(log).items() >= (expected | {"NumThreads": "1"}).items()
    (cache_mib,) = re.findall(r"llama_kv_cache: size = +([\d.]+) MiB", log)
    assert float(cache_mib) == pytest.approx(promised["stages"][0]["kv_cache_memory_bytes"] / MIB, abs=0.01)
    assert [record["engine_input_tokens"] for record in json_lines(tmp_path / "run/requests.jsonl")] == [
        40,
        40,
    ]
    assert alive(descendants()) == []


def test_a_stored_model_keeps_its_template_and_the_users_ollama_is_left_alone(gguf, tmp_path, monkeypatch):
    users_home = tmp_path / "user"
    store_model(
        users_home / ".ollama/models",
        "registry.ollama.ai/library/kiosk/1b",
        gguf,
        template="Q: {{ .Prompt }} A:",
    )
    before = state_of(users_home)
    monkeypatch.setenv("HOME", str(users_home))
    monkeypatch.delenv("OLLAMA_MODELS")
    with socket.create_server(("127.0.0.1", 0)) as users_server:
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{users_server.getsockname()[1]}")
        folder = export(tmp_path / "deployment", *SMALL_PLAN, "--model", "kiosk:1b")
        cli("serve", folder, "--prepare")
        with serving(folder) as served, served.client() as client:
            assert [model.id for model in client.models.list()] == ["kiosk:1b"]
            reply = client.chat.completions.create(model="kiosk:1b", messages=HELLO, max_tokens=4)
        users_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            users_server.accept()
    assert reply.model == "kiosk:1b"
    assert reply.usage.prompt_tokens == 6  # "Q", ":", " Hello", " there", " A" and ":"
    assert state_of(users_home) == before


@contextmanager
def shell_running(line, folder, log):
    with (
        log.open("w") as output,
        subprocess.Popen(["sh", "-c", line], cwd=folder, stderr=output, start_new_session=True) as shell,
    ):
        try:
            yield shell
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def test_the_exported_modelfile_serves_by_the_commands_in_its_header(gguf, ollama, tmp_path, monkeypatch):
    folder = tmp_path / "a 'kiosk' #1"
    folder.mkdir()
    model = folder / 'the "é" model.gguf'
    model.symlink_to(gguf)
    cli("export", *SMALL_PLAN, "--model", model, "--set", "max_num_seqs=3", "-o", folder / "Modelfile")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    header = (folder / "Modelfile").read_text().replace("127.0.0.1:8000", address)
    start, create = re.findall(r"^#   (.*)", header, re.MULTILINE)
    monkeypatch.setenv("PATH", str(ollama.parent), prepend=os.pathsep)
    log = tmp_path / "log"
    with shell_running(start, folder, log) as shell:
        wait_for(lambda: "Listening on" in log.read_text() or shell.poll() is not None)
        subprocess.run(["sh", "-c", create], cwd=folder, check=True, capture_output=True)
        run = cli_json("run", "--endpoint", f"http://{address}", *SMALL_LOAD)
    assert (run["served_model"], run["requests"]["completed"]) == ("the-model:latest", 2)
    assert (
        loaded_with(log.read_text()).items() >= {"Parallel": "3", "KvSize": "768", "NumThreads": "1"}.items()
    )


def test_a_file_that_it_cannot_load_shows_the_cause_and_only_the_last_copy_stays(tmp_path, home):
    for name in ("first", "second"):
        done = cli("run", *SMALL_PLAN, "--model", write_gguf(tmp_path / f"{name}.gguf"), status=1)
        assert "error loading model" in done.stderr
    assert [path.parent.name for path in home.rglob("latest")] == ["second"]
    assert alive(descendants()) == []


@pytest.mark.thorough
def test_it_is_chosen_run_and_exported_in_the_window(qtbot, open_app, answers, gguf, tmp_path):
    project = tmp_path / "kiosk.yaml"
    project.write_text(
        f"model: {gguf}\nengine: simulated\ntuning: {{engines: 2}}\n"
        "workload: {requests: 4, mode: concurrency, input_tokens: 24, output_tokens: 4}\n"
    )
    window = open_app()
    window.document.open(project)
    qtbot.waitUntil(lambda: window.document.path == project)
    pick(qtbot, window, window.top_bar.engine, "Ollama")
    qtbot.waitUntil(lambda: window.top_bar.engine.value == "Ollama")
    click_text(window.side_bar, "Run")
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: bool(window.runner.live and window.runner.live.ended), timeout=300_000)
    ended = window.runner.live.ended
    assert (ended.error, ended.run.engine) == ("", "ollama")
    assert [engine.completed for engine in ended.run.summary.engines] == [2, 2]
    answers.append(tmp_path / "kiosk.Modelfile")
    export_in_window(qtbot, window)
    exported = (tmp_path / "kiosk-1.Modelfile").read_text()
    assert (
        exported.partition("\nFROM")[2]
        == Path(ended.folder, "engine-1.Modelfile").read_text().partition("\nFROM")[2]
        != ""
    )
