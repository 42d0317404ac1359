"""Attaching to a real Ollama that serves two models, as a user's own does."""

import json
import os
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from edge_tuner.app.runs.served_models import list_server
from edge_tuner.machine.local import LOCAL
from tests.support.processes import cli, cli_json, descendants, json_lines, wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(600)]

KIOSK_CONTEXT_TOKENS = 256
SMALL = ("--requests", 2, "--rate", 10, "--set", "output_tokens=4", "--set", "length_spread=0")


def ask(url, route, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url + route, body and json.dumps(body).encode(), timeout=120) as response:
        return json.load(response)


def is_up(url):
    with suppress(OSError):
        return ask(url, "/api/version")
    return None


def loaded_models(url):
    return [model["name"] for model in ask(url, "/api/ps")["models"]]


def warnings_with(run, words):
    return [warning for warning in run["warnings"] if words in warning]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A private Ollama on loopback. It lists the newest model first, which is `other`."""
    engines = Path(os.environ["EDGE_TUNER_TEST_ENGINES"])
    program = engines / "ollama/bin/ollama"
    folder = tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {"HOME": str(folder), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            wait_for(lambda: is_up(f"http://{address}"), timeout_s=60)
            for name, context_tokens in {"kiosk": KIOSK_CONTEXT_TOKENS, "other": 512}.items():
                (folder / "Modelfile").write_text(
                    f"FROM {engines / 'smollm2-q8_0.gguf'}\n"
                    f"PARAMETER num_thread 1\nPARAMETER num_ctx {context_tokens}\n"
                )
                subprocess.run(
                    [program, "create", name], env=environment, cwd=folder, check=True, capture_output=True
                )
            yield f"http://{address}"
        finally:
            for process in [*descendants(server.pid), psutil.Process(server.pid)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.fixture
def run_kiosk(url):
    return lambda *arguments: cli_json("run", "--endpoint", url, "--model", "kiosk", *arguments)


def test_the_models_are_listed(url):
    assert sorted(list_server(LOCAL, url).models) == ["kiosk:latest", "other:latest"]


def test_an_unknown_model_is_refused_with_the_list(url):
    refusal = cli("run", "--endpoint", url, "--model", "nosuch", status=2).stderr
    assert "kiosk:latest" in refusal
    assert "other:latest" in refusal


def test_the_named_model_is_loaded_first_and_only_a_cold_one_is_noted(url, run_kiosk):
    ask(url, "/api/generate", {"model": "kiosk", "keep_alive": 0})
    wait_for(lambda: not loaded_models(url))
    cold = run_kiosk(*SMALL, "--set", "input_tokens=32")
    assert (cold["served_model"], loaded_models(url)) == ("kiosk:latest", ["kiosk:latest"])
    assert warnings_with(cold, "was cold. It was loaded before the run")
    assert not warnings_with(run_kiosk(*SMALL, "--set", "input_tokens=32"), "cold")


def test_made_up_prompts_are_fitted_to_the_real_context_and_have_their_length(run_kiosk, tmp_path):
    run = run_kiosk(*SMALL, "--set", "input_tokens=1000", "--set", "too_long=clip", "--out", tmp_path / "r")
    assert run["reshaping"] == [f"2 clipped to fit {KIOSK_CONTEXT_TOKENS} tokens"]
    counts = [record["engine_input_tokens"] for record in json_lines(tmp_path / "r/requests.jsonl")]
    assert (counts, run["cut_prompts"]) == ([KIOSK_CONTEXT_TOKENS - 4] * 2, 0)


def test_only_the_prompt_that_ollama_cut_is_reported_as_cut(run_kiosk, tmp_path):
    # Each digit is a token, so the second prompt is four times as long as its estimate.
    (tmp_path / "prompts.txt").write_text(f"Tell me a story.\nAdd up these digits: {'1234567890' * 40}\n")
    run = run_kiosk(
        "--workload", tmp_path / "prompts.txt", "--set", "output_tokens=4", "--out", tmp_path / "r"
    )
    records = sorted(json_lines(tmp_path / "r/requests.jsonl"), key=lambda record: record["id"])
    assert [record.get("prompt_cut", False) for record in records] == [False, True]
    assert warnings_with(run, "For 1 request, the engine cut the prompt")


def test_replies_that_end_early_are_counted(run_kiosk, tmp_path):
    (tmp_path / "prompts.txt").write_text("What is the capital of France? Answer in one word.\n" * 4)
    run = run_kiosk(
        "--workload", tmp_path / "prompts.txt", "--set", "output_tokens=150", "--out", tmp_path / "r"
    )
    records = json_lines(tmp_path / "r/requests.jsonl")
    short = [record for record in records if record["state"] == "completed" and record["output_tokens"] < 150]
    assert warnings_with(run, f"It was shorter in {len(short)} of them")
