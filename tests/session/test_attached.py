"""Runs on servers that someone else started. They are scripted here; `real/test_attached.py` has Ollama."""

import threading

import pytest

from edge_tuner.app.runs.served_models import list_server
from edge_tuner.machine.local import LOCAL
from edge_tuner.protocols.protocol import ServedModel
from edge_tuner.schema.errors import BadInputError, KeyRefusedError
from edge_tuner.session.engines.attaching import choose_model
from tests.support.processes import cli, cli_json, json_lines
from tests.support.servers import DONE, WORD, ScriptedEngine, event, prompt_of

SMALL = ("--requests", 2, "--rate", 100, "--set", "output_tokens=4", "--set", "length_spread=0")
TEMPLATE_TOKENS = 9


def run_on(server, *arguments):
    return cli_json("run", "--endpoint", server.url, *SMALL, *arguments)


def answer_with(server, count_prompt=lambda words: words + TEMPLATE_TOKENS, most_tokens=1000):
    """Makes the server give a usage, in which `count_prompt` turns a prompt's words into its tokens."""

    def answer(handler, body):
        tokens = min(most_tokens, body["max_tokens"])
        usage = {"prompt_tokens": count_prompt(len(prompt_of(body).split())), "completion_tokens": tokens}
        handler.reply(200, WORD * tokens + event({"choices": [], "usage": usage}) + DONE)

    server.script = server.untimed_script = answer


def warnings_with(run, words):
    return [warning for warning in run["warnings"] if words in warning]


def chosen(names, *wanted):
    return choose_model([ServedModel(name) for name in names], wanted, "http://127.0.0.1:1").name


@pytest.mark.parametrize(
    ("names", "wanted", "expected"),
    [
        (["other:latest", "kiosk:latest"], ["kiosk"], "kiosk:latest"),
        (["kiosk:q4", "kiosk:latest"], ["kiosk"], "kiosk:latest"),
        (["kiosk:latest", "kiosk:q4"], ["kiosk:q4"], "kiosk:q4"),
        (["kiosk-2:latest", "kiosk:q4"], ["kiosk"], "kiosk:q4"),
        (["other", "kiosk"], ["kiosk:latest"], "kiosk"),
        (["other:latest", "Kiosk:latest"], ["kiosk"], "Kiosk:latest"),
        (["Kiosk", "kiosk"], ["kiosk"], "kiosk"),
        (["other", "acme/tiny"], ["tiny-bundled", "acme/tiny"], "acme/tiny"),
        (["acme/tiny", "typed"], ["typed", "acme/tiny"], "typed"),
        (["only"], ["nosuch"], "only"),
    ],
)
def test_the_typed_name_chooses_the_model(names, wanted, expected):
    assert chosen(names, *wanted) == expected


@pytest.mark.parametrize(
    ("names", "typed"),
    [(["kiosk:q4", "kiosk:q8"], "kiosk"), (["Kiosk", "KIOSK"], "kiosk"), (["a:q4", "a:latest"], "a:q8")],
)
def test_a_name_that_means_no_single_model_is_refused_with_the_choices(names, typed):
    with pytest.raises(BadInputError, match=", ".join(names)):
        chosen(names, typed)


def test_the_model_that_answered_is_stored_and_shown(server, tmp_path):
    server.models = [{"id": "other:latest"}, {"id": "kiosk:latest"}]
    run = run_on(server, "--model", "kiosk")
    assert (run["served_model"], run["task"]) == ("kiosk:latest", "chat")
    assert {body["model"] for body in server.bodies + server.untimed_bodies} == {"kiosk:latest"}
    assert "1 attached engine · kiosk:latest" in cli("runs").stdout
    assert "kiosk:latest (task: chat)" in cli("runs", run["folder"]).stdout
    other = run_on(server, "--model", "other")
    (contrast,) = cli_json("compare", run["folder"], other["folder"])["others"]
    assert contrast["settings"] == {"model": {"baseline": "kiosk:latest", "value": "other:latest"}}


def test_an_unknown_model_is_bad_input_and_nothing_is_sent(server):
    server.models = [{"id": "other:latest"}, {"id": "kiosk:latest"}]
    refusal = cli("run", "--endpoint", server.url, "--model", "nosuch", status=2).stderr
    assert "other:latest, kiosk:latest" in refusal
    assert server.bodies == server.untimed_bodies == []


def test_endpoints_that_serve_different_models_get_a_warning(server):
    with ScriptedEngine() as second:
        second.models = [{"id": "another"}]
        run = run_on(server, "--endpoint", second.url)
    assert run["served_model"] == "scripted, another"
    assert warnings_with(run, "serve different models")


def test_a_cold_model_is_loaded_before_the_clock_and_its_context_is_learnt(server):
    server.models = [{"id": "kiosk:latest"}]
    loaded = [{"name": "kiosk:latest", "context_length": 64}]
    server.loaded_models = lambda: loaded if server.untimed_bodies else []
    cold = run_on(server, "--set", "input_tokens=200")
    assert warnings_with(cold, "was cold. It was loaded before the run")
    assert cold["reshaping"] == ["2 scaled down to fit 64 tokens"]
    assert not warnings_with(run_on(server), "cold")


def test_a_slow_first_reply_shows_a_cold_model_where_the_server_does_not_say(server):
    def load_once(handler, body):
        if len(server.untimed_bodies) == 1:
            threading.Event().wait(2)
        server.stream(handler, body)

    server.untimed_script = load_once
    assert warnings_with(run_on(server), "probably cold")


def test_a_server_that_fails_the_untimed_requests_is_still_measured(server):
    server.untimed_script = lambda handler, _: handler.reply(500)
    run = run_on(server)
    assert run["requests"]["completed"] == 2
    assert not warnings_with(run, "cold")


def test_the_template_is_learnt_from_a_reply_so_that_prompts_have_their_length(server, tmp_path):
    answer_with(server)
    run = run_on(server, "--set", "input_tokens=50", "--out", tmp_path / "r")
    assert [record["engine_input_tokens"] for record in json_lines(tmp_path / "r/requests.jsonl")] == [50, 50]
    assert not warnings_with(run, "prompt")


def test_a_prompt_that_the_engine_cut_is_reported_as_cut(server, tmp_path):
    answer_with(server, lambda words: min(40, words + TEMPLATE_TOKENS))
    run = run_on(server, "--set", "input_tokens=200", "--out", tmp_path / "r")
    records = json_lines(tmp_path / "r/requests.jsonl")
    assert [(record["prompt_cut"], record["input_tokens"]) for record in records] == [(True, 200)] * 2
    assert run["cut_prompts"] == 2
    assert (
        warnings_with(run, "prompt") == warnings_with(run, "For 2 requests, the engine cut the prompt") != []
    )


def test_a_prompt_that_fills_the_context_was_cut(server, tmp_path):
    (tmp_path / "prompts.txt").write_text("長い" * 50 + "\n", encoding="utf-8")
    answer_with(server, lambda words: words + TEMPLATE_TOKENS if words == 8 else 512)
    assert (
        cli_json("run", "--endpoint", server.url, "--workload", tmp_path / "prompts.txt")["cut_prompts"] == 1
    )


def test_real_text_with_far_fewer_tokens_than_estimated_is_not_cut(server, tmp_path):
    (tmp_path / "prompts.txt").write_text("internationalization " * 40 + "\n")
    answer_with(server)
    assert (
        cli_json("run", "--endpoint", server.url, "--workload", tmp_path / "prompts.txt")["cut_prompts"] == 0
    )


def test_a_server_that_does_not_count_cached_tokens_raises_no_alarm(server):
    seen = set()

    def count_uncached(words):
        is_cached = words in seen
        seen.add(words)
        return 1 if is_cached else words + TEMPLATE_TOKENS

    answer_with(server, count_uncached)
    assert run_on(server, "--set", "input_tokens=200")["cut_prompts"] == 0


def test_replies_that_come_shorter_than_asked_are_counted(server):
    answer_with(server, most_tokens=3)
    assert warnings_with(run_on(server), "shorter in 2 of them, with 6 of 8 tokens")


def test_a_servers_models_are_listed_with_its_key(server):
    server.models = [{"id": "a"}, {"id": "b"}]
    assert list_server(LOCAL, f"{server.url}/v1", "secret").models == ["a", "b"]
    assert server.keys == {"Bearer secret"}


def test_a_refused_key_has_an_error_of_its_own(server):
    server.handle = lambda handler: handler.reply(401)
    with pytest.raises(KeyRefusedError):
        list_server(LOCAL, server.url, "wrong")


def test_an_error_that_quotes_a_prompt_stays_out_of_the_log(server, home):
    server.script = lambda handler, _: handler.reply(400, {"error": "Cannot answer: my private question"})
    assert "my private question" in cli("run", "--endpoint", server.url, *SMALL, status=1).stderr
    (log,) = home.rglob("session.log")
    assert "ended as failed" in log.read_text()
    assert "private" not in log.read_text()


def test_a_model_that_stops_at_once_fails_the_request_and_keeps_its_engine_in_the_rotation(server):
    def stop_at_once(handler, _body):
        handler.reply(200, event({"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]}) + DONE)

    server.script = server.untimed_script = stop_at_once
    with ScriptedEngine() as other:
        load = "--requests", 12, "--concurrency", 1, "--set", "policy=round_robin"
        run = cli_json("run", "--endpoint", server.url, "--endpoint", other.url, *load)
    assert (run["requests"]["failed"], len(server.bodies), len(other.bodies)) == (6, 6, 6)
