"""Runs of several services from the command line, on scripted and simulated engines."""

import csv
import json
import threading
from pathlib import Path

import pytest
from wyoming.event import Event

from edge_tuner.pipeline.turns import APOLOGY
from edge_tuner.results.stored import open_run
from edge_tuner.results.summaries.turns import waiting_phases
from tests.support.audio import write_recordings
from tests.support.pipelines import pieces, scripted_assistant
from tests.support.processes import cli, cli_json
from tests.support.servers import DONE, ROLE

QUICK = ("--set", "think_s=0")


@pytest.fixture
def assistant():
    with scripted_assistant() as servers:
        yield servers


def spoken(server):
    return [data["text"] for data in server.data_of("synthesize") if data["text"] != "Hello there."]


def test_the_first_sentence_is_heard_before_the_reply_has_ended(assistant):
    first_spoken = threading.Event()
    speak = assistant.tts.speak

    def speak_and_tell(handler, data):
        speak(handler, data)
        if data["text"] == "One moment.":
            first_spoken.set()

    def answer(handler, _body):
        handler.reply(200, ROLE + pieces("One", " moment.", " All"))
        if first_spoken.wait(10):
            handler.wfile.write(pieces(" done 🎉") + DONE)

    assistant.tts.speak = speak_and_tell
    assistant.llm.script = answer
    options = (*assistant.options("llm", "tts"), "--requests", "1", "--set", "system_prompt=Be terse.")
    result = cli_json("run", *options)
    [body] = assistant.llm.bodies
    assert spoken(assistant.tts) == ["One moment.", "All done"]
    assert body["messages"][0] == {"role": "system", "content": "Be terse."}
    assert (body["temperature"], body["max_tokens"], "ignore_eos" in body) == (0, 64, False)
    assert (result["task"], result["requests"]["completed"], result["audio_s"]) == ("pipeline", 1, 0.4)
    assert result["services"]["tts"]["requests"]["completed"] == 2

    run = open_run(Path(result["folder"]))
    [turn] = run.records
    assert turn.first_output_s == run.services["tts"].records[0].first_output_s
    assert result["voice_to_voice_ms"]["p50"] == pytest.approx(turn.ttfb_ms, abs=0.001)
    assert sum(phase.length_ms for phase in waiting_phases(turn)) == pytest.approx(turn.ttfb_ms)
    assert 0 < result["pipeline_overhead_ms"]["p50"] < turn.ttfb_ms


def test_a_stored_pipeline_is_shown_repeated_compared_and_reported(assistant, tmp_path):
    options = (*assistant.options("llm", "tts"), *QUICK, "--requests", "6", "--concurrency", "2")
    first = cli_json("run", *options, "--target", "voice_to_voice_ms=60000", "--warmup", "1")
    assert (first["attainment"], first["requests"]["total"]) == (1, 6)
    assert set(first["services"]["llm"]) == set(cli_json("runs", first["services"]["llm"]["folder"]))
    assert cli_json("runs", first["folder"]) == first

    again = (
        "run",
        first["folder"],
        *assistant.options("llm", "tts"),
        "--set",
        "tts.max_inflight=1",
        "--target",
        "voice_to_voice_ms=0.001",
    )
    shown = cli(*again, "--out", tmp_path / "second").stdout
    for words in ("6 turns: 6 completed", "Voice to voice", "A turn waits", "0% of all"):
        assert words in shown
    [other] = cli_json("compare", first["folder"], tmp_path / "second")["others"]
    assert set(other["settings"]) == {"tts.max_inflight", "voice_to_voice_ms"}
    assert {"voice_to_voice_p50_ms", "llm.ttfb_p50_ms"} <= set(other["figures"])
    assert other["conclusion"].startswith("Voice to voice p95 is")
    assert "tts: First audio p50" in cli("compare", first["folder"], tmp_path / "second").stdout

    cli("report", first["folder"], tmp_path / "second", "-o", tmp_path / "report")
    assert "The median turn" in (tmp_path / "report/report.html").read_text()
    with (tmp_path / "report/requests.csv").open(encoding="utf-8-sig") as file:
        of_a_turn = [row for row in csv.DictReader(file) if (row["run"], row["turn"]) == ("second", "3")]
    assert [row["service"] for row in of_a_turn] == ["", "llm", "tts", "tts"]
    assert "llm.ttfb_ms_p50" in (tmp_path / "report/runs.csv").read_text()

    (tmp_path / "second/services/tts/requests.jsonl").write_text("")
    cut = cli_json("runs", tmp_path / "second")
    assert cut["partial"]
    assert any(warning.startswith("tts: requests.jsonl has 0 of 12") for warning in cut["warnings"])


def test_a_service_that_hangs_ends_the_run_with_the_cause(assistant):
    assistant.llm.script = assistant.llm.hang
    failed = cli("run", *assistant.options("llm", "tts"), "--set", "stall_s=0.3", "--json", status=1)
    assert "Error: llm: It has hung. No output came for 0.3 s." in failed.stderr
    assert json.loads(failed.stdout)["requests"]["failed"] in (1, 2)  # of the dozen that would each wait


def test_services_without_a_pipeline_each_get_their_own_load(assistant):
    assistant.llm.script = assistant.llm.stream
    options = assistant.options("llm", "tts")[2:]
    result = cli_json("run", *options, "--requests", "3", "--rate", "100")
    completed = {name: own["requests"]["completed"] for name, own in result["services"].items()}
    assert (result["task"], result["requests"]["completed"], completed) == (
        "services",
        6,
        {"llm": 3, "tts": 3},
    )
    assert result["duration_s"] >= max(own["duration_s"] for own in result["services"].values()) > 0
    assert cli_json("runs", result["folder"]) == result
    assert "is the same set-up" in cli("compare", result["folder"], result["folder"]).stdout


def test_the_real_transcript_is_answered_and_scored_and_silence_gets_an_apology(assistant, tmp_path):
    transcripts = iter(["turn on the light", ""])

    def transcribe(handler, samples):
        text = next(transcripts) if any(samples) else ""  # A warm-up is silent.
        handler.send(Event("transcript", {"text": text}))

    assistant.stt.transcribe = transcribe
    folder = write_recordings(tmp_path / "said", "Turn on the lights.", "Stop!")
    result = cli_json("run", *assistant.options("stt", "llm", "tts"), "--workload", folder)
    assert [body["messages"][-1]["content"] for body in assistant.llm.bodies] == ["turn on the light"]
    assert spoken(assistant.tts) == ["It is done.", "Anything else?", APOLOGY]
    assert result["wer"] == result["services"]["stt"]["wer"] == 2 / 5
    assert "1 turn failed: stt: It heard no words." in result["warnings"]
    assert [phase["name"] for phase in result["phases"] if phase["name"] not in ("overhead", "queue")] == [
        "transcript",
        "first token",
        "first sentence",
        "first audio",
    ]


def test_a_run_says_which_of_its_services_were_simulated(assistant):
    options = ("--service", f"llm={assistant.llm.url}", "--service", "tts=piper-en_US-ljspeech-medium")
    ran = cli("run", *options, "--pipeline", "llm,tts", "--requests", "1")
    assert "tts is simulated, since no engine for it can start here" in ran.stderr
    assert "Try: edge-tuner setup piper" in ran.stderr
    assert ran.stdout.startswith("Simulated at estimated speeds: tts. Only the other services' own figures")
