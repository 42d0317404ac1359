"""Whole runs from the command line, on simulated and on attached engines."""

import json
import signal
import threading

import pytest
import yaml

from tests.support.builders import SPEECH, hybrid_laptop, write_device, write_trace
from tests.support.processes import cli, cli_json, json_lines, start_cli, wait_for
from tests.support.servers import DONE, ROLE, WORD, ScriptedEngine, event

SMALL = ("--input-tokens", 20, "--output-tokens", 4)


def test_a_simulated_run_is_marked_stored_and_shared_between_engines(place, tmp_path):
    out = tmp_path / "run"
    load = ("--requests", 12, *SMALL, "--rate", 40, "--warmup", 2)
    result = cli_json("run", "--device", place.device, "--engines", 2, *load, "--out", out)
    assert result["simulated"] is True
    assert result["requests"] == {"total": 12, "completed": 12, "failed": 0, "rejected": 0, "cancelled": 0}
    assert result["output_tokens"] == 48
    assert all(engine["completed"] and engine["peak_inflight"] for engine in result["engines"])
    assert 0 < result["ttfb_ms"]["p50"] < result["e2e_ms"]["p50"] <= result["e2e_ms"]["p99"]
    stored = json.loads((out / "run.json").read_text())
    assert (stored["format"], stored["state"], stored["simulated"]) == (1, "finished", True)
    assert len(json_lines(out / "requests.jsonl")) == 14
    assert {"engine-1.yaml", "engine-1.log", "samples.jsonl"} <= {path.name for path in out.iterdir()}
    assert "there already" in cli("run", "--out", out, status=2).stderr


def test_another_devices_speech_plan_can_be_simulated(tmp_path):
    device = write_device(tmp_path / "d.json", hybrid_laptop())
    report = cli("run", "--device", device, "--model", SPEECH, "--requests", 1, *SMALL).stdout
    assert "not measurements" in report
    assert "1 completed" in report


def test_concurrency_keeps_that_many_going():
    result = cli_json("run", "--requests", 9, *SMALL, "--concurrency", 3)
    assert (result["requests"]["completed"], result["engines"][0]["peak_inflight"]) == (9, 3)


def test_a_trace_is_fitted_to_the_context_that_the_engine_reports(place, server, tmp_path):
    trace = write_trace(tmp_path / "t.jsonl", [(0, 4500, 500, list(range(9))), (10, 30, 5)])
    result = cli_json("run", "--device", place.device, "--endpoint", f"{server.url}/v1/", "--workload", trace)
    sizes = sorted(
        (len(body["messages"][0]["content"].split()), body["max_tokens"]) for body in server.bodies
    )
    assert sizes == [(30, 5), (461, 51)]
    assert (result["simulated"], result["reshaping"]) == (False, ["1 scaled down to fit 512 tokens"])


def test_prompts_are_exact_by_the_engines_own_count(server):
    def count(body):  # words with a q take two tokens, and the chat template takes seven
        text = body["messages"][0]["content"] if "messages" in body else body["prompt"]
        return len(text.split()) + text.count("q") + (7 if "messages" in body else 1)

    server.count_tokens = count
    cli("run", "--endpoint", server.url, "--requests", 5, "--input-tokens", 400, "--rate", 100)
    assert [count(body) for body in server.bodies] == [400] * 5


def test_a_model_without_a_chat_template_gets_completions(server):
    server.count_tokens = lambda body: "prompt" in body and len(body["prompt"].split())
    cli("run", "--endpoint", server.url, "--requests", 1)
    assert server.routes == ["/v1/completions"]


def test_a_repeat_sends_other_prompts(server):
    for _ in range(2):
        cli("run", "--endpoint", server.url, "--requests", 1, "--seed", 1)
    first, second = (body["messages"][0]["content"].split()[:6] for body in server.bodies)
    assert first != second


def test_more_than_a_hundred_requests_can_be_open_at_once(server):
    all_open = threading.Barrier(150, timeout=30)
    server.script = lambda handler, body: (all_open.wait(), server.stream(handler, body))
    assert (
        cli_json("run", "--endpoint", server.url, "--requests", 150, *SMALL, "--concurrency", 150)[
            "requests"
        ]["completed"]
        == 150
    )


@pytest.mark.parametrize(("policy", "answered"), [("least_inflight", 5), ("round_robin", 3)])
def test_the_policy_decides_what_a_stuck_engine_gets(server, policy, answered):
    with ScriptedEngine() as stuck:
        stuck.script = stuck.hang
        endpoints = "--endpoint", stuck.url, "--endpoint", server.url
        load = ("--concurrency", 2) if policy == "least_inflight" else ("--rate", 100)
        result = cli_json(
            "run", *endpoints, "--requests", 6, *load, "--set", f"policy={policy}", "--set", "drain_s=1"
        )
    assert [engine["completed"] for engine in result["engines"]] == [0, answered]


def test_failures_are_recorded_with_their_causes_and_the_run_goes_on(server, tmp_path):
    scripts = [
        lambda handler, _: handler.reply(500, {"error": {"message": "melted"}}),
        lambda handler, _: handler.reply(200, ROLE + event({"error": "late failure"}) + DONE),
        lambda handler, _: handler.reply(200, WORD, Content_Length=9999),
        server.hang,
        server.stream,
    ]
    server.script = lambda handler, body: scripts.pop(0)(handler, body)
    cli(
        "run",
        "--endpoint",
        server.url,
        "--requests",
        5,
        "--concurrency",
        1,
        "--set",
        "stall_s=1",
        "--out",
        tmp_path / "r",
    )
    assert [record.get("error") for record in json_lines(tmp_path / "r/requests.jsonl")] == [
        "HTTP 500: melted",
        "late failure",
        "The connection closed before the reply ended.",
        "No output came for 1 s.",
        None,
    ]


def test_a_run_in_which_everything_fails_has_failed(server):
    server.script = lambda handler, _: handler.reply(400, {"message": "no"})
    assert (
        "HTTP 400: no" in cli("run", "--endpoint", server.url, "--requests", 2, "--rate", 99, status=1).stderr
    )


def test_an_overloaded_run_ends_and_counts_what_was_left(server):
    server.script = server.hang
    limits = "--set", "max_inflight_per_engine=2", "--set", "queue_size=3", "--set", "drain_s=0.3"
    result = cli_json(
        "run", "--endpoint", server.url, "--duration", 0.2, "--rate", 50, "--arrival", "constant", *limits
    )
    assert result["requests"] == {"total": 10, "completed": 0, "failed": 0, "rejected": 5, "cancelled": 5}
    assert result["ttfb_ms"]["p50"] is None


def test_a_run_waits_for_idle_engines_and_samples_their_own_figures(server, tmp_path):
    busy = [2, 1]

    def metrics():
        sent, running = len(server.bodies), busy.pop() if busy else 0
        counts = f"vllm:prefix_cache_queries_total {100 + 10 * sent}\nvllm:prefix_cache_hits_total {sent}"
        return f"vllm:num_requests_running {running}\n{counts}\n"

    server.metrics = metrics
    result = cli_json(
        "run", "--endpoint", server.url, "--requests", 2, "--concurrency", 1, "--out", tmp_path / "r"
    )
    first, *_, last = json_lines(tmp_path / "r/samples.jsonl")
    assert (busy, result["prefix_hit_share"], first["engines"][0]["running"]) == ([], 0.1, 0)
    assert first["at_s"] == 0 < json_lines(tmp_path / "r/requests.jsonl")[-1]["ended_s"] < last["at_s"]


def test_overload_is_warned_of_beforehand():
    assert "pile up" in cli("run", "--requests", 400, "--rate", 4000, "--set", "drain_s=0.1").stderr


def test_an_interrupted_run_keeps_what_it_measured(server, tmp_path):
    with start_cli(
        "run", "--endpoint", server.url, "--requests", 9999, "--rate", 20, "--out", tmp_path / "r", "--json"
    ) as run:
        wait_for(lambda: len(json_lines(tmp_path / "r/requests.jsonl")) >= 3)
        run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate(timeout=30)[0])
    assert (run.returncode, result["partial"]) == (130, True)
    assert result["requests"]["total"] == len(json_lines(tmp_path / "r/requests.jsonl"))


def test_an_endpoint_that_is_down_is_named(place):
    with ScriptedEngine() as gone:
        pass
    refusal = cli("run", "--device", place.device, "--endpoint", gone.url, status=1).stderr
    assert f"{gone.url} does not answer" in refusal


def test_an_endpoint_in_a_file_needs_consent_once(server, tmp_path):
    project = tmp_path / "p.yaml"
    project.write_text(f"endpoints: [{server.url}]\nworkload: {{requests: 1}}")
    assert "not allowed" in cli("run", project, status=2).stderr
    assert not server.keys
    cli("run", project, "--endpoint", server.url)
    assert cli_json("run", project)["requests"]["completed"] == 1


def test_a_key_goes_only_to_its_own_url_and_is_not_stored(server, home):
    home.mkdir()
    (home / "settings.yaml").write_text(yaml.safe_dump({"api_keys": {f"{server.url}/v1": "sesame"}}))
    with ScriptedEngine() as other:
        cli("run", "--endpoint", server.url, "--endpoint", other.url, "--requests", 2, "--rate", 99)
    assert (server.keys, other.keys) == ({"Bearer sesame"}, {None})
    assert not [path for path in home.glob("runs/*/*") if b"sesame" in path.read_bytes()]


def test_every_kind_of_edited_constant_reaches_the_worker_and_the_stored_run(tmp_path):
    edits = {"enforce_eager_stage0": False, "max_num_seqs": 3, "kv_fraction_stage0": 0.5}
    settings = (f"--set={key}={value}" for key, value in edits.items())
    cli(
        "run",
        "--device",
        "raspberry-pi-5",
        "--engine",
        "simulated",
        "--requests",
        1,
        *settings,
        "--out",
        tmp_path / "run",
    )
    stored = json.loads((tmp_path / "run/run.json").read_text())["project"]["class_table"]["arm64_cpu"]
    assert {key: repr(value) for key, value in stored.items()} == {
        key: repr(value) for key, value in edits.items()
    }
