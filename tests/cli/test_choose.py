"""`edge-tuner choose`."""

import json

import pytest

from edge_tuner.storage.projects import read_project
from tests.support.builders import TEXT
from tests.support.gguf_models import qwen3, write_sparse
from tests.support.processes import cli, cli_json
from tests.support.services import CHAT_GGUF
from tests.support.speech_models import write_voice

ORIN = ("--device", "orin-nano")
EASY = ("--rate", 0.05, "--target", "ttfb_ms=9000", "--target", "voice_to_voice_ms=9000")
KEYS = {"model", "device", "quantization", "size_bytes", "fits", "tight"}
KEYS |= {"tokens_per_s", "ttfb_ms", "users", "kl_divergence", "basis"}


def test_the_catalogue_is_ranked_offline_and_the_best_row_agrees_with_the_other_commands():
    options = (*ORIN, "--power-mode", "15W", "--workload", "chat", "--target", "ttfb_ms=1000")
    rows = cli_json("choose", *options)["candidates"]
    best = rows[0]
    assert all(row.keys() >= KEYS for row in rows)
    assert [row["recommended"] for row in rows] == [True] + [False] * (len(rows) - 1)
    assert [row["fits"] for row in rows] == sorted((row["fits"] for row in rows), reverse=True)
    assert (best["basis"]["tokens_per_s"], best["basis"]["kl_divergence"]) == ("predicted", "assumed")
    model = ("--model", best["model"])
    predicted = cli_json("predict", *options, *model)
    assert best["verdict"] == cli_json("plan", *options[:4], *model)["verdict"]
    assert best["tokens_per_s"] == pytest.approx(predicted["one_user_tokens_per_s"], rel=1e-3)
    assert best["ttfb_ms"] == pytest.approx(predicted["ttfb_ms"]["p50"], rel=0.03)
    assert best["users"] == cli_json("capacity", *options, *model, "--predicted")["users"]


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--task", "speak"),
        ("--task", "transcribe"),
        ("--devices",),
        (
            "--service",
            f"llm={TEXT}",
            "--service",
            "tts=piper-en_US-lessac-low",
            "--pipeline",
            "llm,tts",
            "--for",
            "tts",
        ),
    ],
    ids=" ".join,
)
def test_the_text_fits_100_columns(options):
    lines = cli("choose", *ORIN, *options, "--requests", 4, *EASY).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("> ") for line in lines) == 1


def test_a_long_name_loses_its_middle_and_no_control_code_is_printed(tmp_path):
    file = write_sparse(tmp_path / f"start\x1b[31m{'模型' * 30}-Q4_K_M.gguf", qwen3())
    text = cli("choose", *ORIN, "--candidate", file).stdout
    (row,) = (line for line in text.splitlines() if line.startswith("> "))
    assert "…" in row
    assert "Q4_K_M" in row
    assert "\x1b" not in text


def test_candidates_are_ranked_alone_and_what_was_typed_holds_for_each(tmp_path):
    file = write_sparse(tmp_path / "own-Q4_K_M.gguf", qwen3(28, 1024))
    options = (*ORIN, "--set", "gpu_layers=5")
    rows = cli_json("choose", *options, "--candidate", file.name, "--candidate", CHAT_GGUF, cwd=tmp_path)[
        "candidates"
    ]
    speeds = {row["model"]: row["tokens_per_s"] for row in rows}
    assert speeds.keys() == {str(file), CHAT_GGUF}
    planned = cli_json("plan", *options, "--model", file)
    assert speeds[str(file)] == pytest.approx(planned["one_user_tokens_per_s"], rel=1e-3)


@pytest.mark.parametrize("search", [(), ("--search", "no such model")])
def test_a_damaged_file_in_a_folder_of_candidates_gets_a_note(tmp_path, search):
    whole = write_sparse(tmp_path / "own-Q4_K_M.gguf", qwen3(28, 1024))
    damaged = tmp_path / "own-Q8_0.gguf"
    damaged.write_bytes(b"GGUF")
    done = cli("choose", *ORIN, "--candidate", tmp_path, *search, "--json")
    ranking = json.loads(done.stdout)
    assert [row["model"] for row in ranking["candidates"]] == [str(whole)]
    assert [skipped["name"] for skipped in ranking["skipped"]] == [str(damaged)]
    assert f"{damaged} is left out." in done.stderr


def test_the_task_follows_from_a_candidate_or_an_engine(tmp_path):
    voice = write_voice(tmp_path / "de_DE-own-medium.onnx")
    found = cli_json("choose", *ORIN, "--candidate", voice, "--requests", 3, *EASY)
    assert (found["task"], found["candidates"][0]["recommended"]) == ("speak", True)
    rows = cli_json("choose", *ORIN, "--engine", "faster-whisper", "--requests", 3)["candidates"]
    assert {row["engine"] for row in rows} == {"faster-whisper"}


def test_a_candidate_that_the_named_engine_does_not_serve_gets_a_note():
    told = cli("choose", *ORIN, "--engine", "vllm", "--candidate", CHAT_GGUF).stderr
    assert "vLLM does not serve" in told


def test_a_pipelines_devices_can_be_told_apart():
    services = ("--service", f"llm={CHAT_GGUF}", "--service", "tts=piper-en_US-lessac-low")
    text = cli("choose", "--devices", *services, "--pipeline", "llm,tts", "--requests", 2).stdout
    assert "8gb MAXN_SUPER" in text
    assert "6gb MAXN_SUPER" in text


def test_a_search_with_no_network_ranks_what_is_known_offline():
    done = cli("choose", *ORIN, "--search", "qwen2.5 1.5b")
    assert "--model qwen2.5-1.5b" in done.stdout
    assert "Llama" not in done.stdout
    assert "Hugging Face" in done.stderr


def test_taking_a_row_edits_the_project_and_keeps_its_comments(tmp_path):
    file = tmp_path / "kiosk.yaml"
    file.write_text(f"format: 1\n# In the hall.\ndevice: orin-nano\nmodel: {TEXT}\nengine: vllm\n")
    best = cli_json("choose", file, "--take", "best")["candidates"][0]
    assert (read_project(file).model, read_project(file).engine) == (best["model"], "llamacpp")
    assert "# In the hall." in file.read_text()
    cli("choose", file, "--take", "qwen3 4b q8_0")
    assert read_project(file).model.lower().endswith("qwen3-4b-gguf:q8_0")
    cli("choose", file, "--devices", "--take", "dgx-spark")
    assert read_project(file).device == "dgx-spark"


def test_nothing_is_written_when_nothing_is_recommended(tmp_path):
    options = (*ORIN, "--candidate", CHAT_GGUF, "--target", "ttfb_ms=1")
    assert "No model meets the targets" in cli("choose", *options).stdout
    assert "nothing was taken" in cli("choose", *options, "--save", tmp_path / "p.yaml", status=1).stderr
    assert not (tmp_path / "p.yaml").exists()


def test_it_ranks_the_files_of_the_projects_machine(place):
    file = write_sparse(place.user_home / "own-Q4_K_M.gguf", qwen3(12, 768))
    options = ("--device", place.device)
    (row,) = cli_json("choose", *options, "--candidate", f"~/{file.name}")["candidates"]
    planned = cli_json("plan", *options, "--model", f"~/{file.name}")
    assert (row["device"], row["fits"]) == (place.device, True)
    assert row["tokens_per_s"] == pytest.approx(planned["one_user_tokens_per_s"], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--devices", "--search", "qwen"), "Name it with --model"),
        (("--search", " "), "needs some words"),
        (("--take", "best"), "needs a project file"),
        (("--for", "llm"), "There is no service 'llm'"),
        (("--task", "paint"), "There is no task 'paint'"),
        (("--candidate", "./absent.gguf"), "absent.gguf"),
        (("--candidate", "."), "holds no model"),
        (
            ("--candidate", TEXT, "--candidate", "whisper-tiny"),
            "is transcribe, and that of the project is chat",
        ),
        (("--candidate", TEXT, "--take", "mistral", "--save", "p.yaml"), "No row matches 'mistral'"),
        (("--take", "qwen", "--save", "p.yaml"), "could be any of"),
    ],
)
def test_bad_input_is_named(options, message, tmp_path):
    assert message in cli("choose", *ORIN, *options, status=2, cwd=tmp_path).stderr
