"""Loose words find a model of the catalogue, and take the place of no name that meant something else."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from edge_tuner.engines.model_finding import attached_model
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.catalogue.files import catalogue_models
from edge_tuner.storage.catalogue.words import exact_model_name, has_words
from edge_tuner.storage.profiles import bundled_model, bundled_models
from tests.support.builders import write_gguf
from tests.support.ollama_store import store_model
from tests.support.processes import cli, cli_json

PIECES = (
    "qwen3 ",
    "Phi-4",
    "gpt oss",
    "8b",
    "0.6B",
    " q4",
    "_K_M",
    "Q8_0",
    " ",
    ".",
    ":",
    "/",
    "é",
    "٣",
    "\0",
)


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("qwen3 8b", "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("  Qwen 3 8B ", "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("qwen3:8b", "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("8b qwen3 instruct gguf", "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("Qwen3-8B-Q5_K_M", "Qwen/Qwen3-8B-GGUF:Q5_K_M"),
        ("qwen3 8b q5km", "Qwen/Qwen3-8B-GGUF:Q5_K_M"),
        ("qwen3 q6 k 8b", "Qwen/Qwen3-8B-GGUF:Q6_K"),
        ("qwen3 q8 0.6b", "unsloth/Qwen3-0.6B-GGUF:Q8_0"),
        ("Gemma 3 4B q8", "unsloth/gemma-3-4b-it-GGUF:Q8_0"),
        ("gemma4 e4b", "unsloth/gemma-4-E4B-it-GGUF:Q4_K_M"),
        ("qwen3 4b", "Qwen/Qwen3-4B-GGUF:Q4_K_M"),
        ("qwen3 4b instruct", "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M"),
        ("qwen3.5 4b", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"),
        ("qwen3 30b a3b", "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF:Q4_K_M"),
        ("phi4", "bartowski/phi-4-GGUF:Q4_K_M"),
        ("phi 4 mini", "bartowski/microsoft_Phi-4-mini-instruct-GGUF:Q4_K_M"),
        ("llama3.2 3b", "bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M"),
        ("gpt-oss", "ggml-org/gpt-oss-20b-GGUF:MXFP4"),
        ("whisper turbo", "whisper-large-v3-turbo"),
        ("piper thorsten", "piper-de_DE-thorsten-medium"),
        ("smollm2 135m", "smollm2-135m-instruct"),
        ("qwen2.5 1.5b q4", "qwen2.5-1.5b-instruct-q4_k_m"),
    ],
)
def test_words_that_clearly_mean_one_model(words, name):
    assert exact_model_name(words) == name
    assert resolve_model(words) == resolve_model(name)


def test_each_file_is_found_by_its_title_and_quantization():
    for model in catalogue_models():
        for file in model.files:
            assert exact_model_name(f"{model.title} {file.quantization}") == model.reference(file)


@pytest.mark.parametrize(
    ("words", "listed", "unlisted"),
    [
        ("qwen3", ["Qwen/Qwen3-8B-GGUF:Q4_K_M", "qwen3-tts-0.6b"], ["gemma"]),
        ("gemma 12b q8", ["unsloth/gemma-3-12b-it-GGUF:Q8_0", "unsloth/gemma-4-12b-it-GGUF:Q8_0"], ["4b"]),
        ("llama 3 8b", ["bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M"], ["3.2"]),
        ("flash", ["unsloth/GLM-4.7-Flash-GGUF:Q4_K_M"], []),
        ("qwen3 8b q2", ["Qwen/Qwen3-8B-GGUF:Q4_K_M", "Qwen/Qwen3-8B-GGUF:Q8_0"], ["14B"]),
        ("whisper large", ["whisper-large-v3", "whisper-large-v3-turbo"], ["tiny"]),
    ],
)
def test_other_words_are_refused_with_the_models_that_they_could_mean(words, listed, unlisted):
    assert exact_model_name(words) == words
    with pytest.raises(BadInputError) as refusal:
        resolve_model(words)
    choices = str(refusal.value).partition("hoose from:")[2]
    assert set(listed) <= set(choices.replace(",", " ").split())
    assert not [word for word in unlisted if word in choices]


@pytest.mark.parametrize("words", ["falcon 180b", "gpt 4", "instruct", "q8", "?", "", "qwen3 8b " * 50_000])
def test_words_that_match_nothing_say_where_the_models_are_listed(words):
    with pytest.raises(BadInputError, match="edge-tuner models"):
        resolve_model(words)


def test_a_misspelling_is_met_with_a_name_that_works():
    with pytest.raises(BadInputError, match=r"Did you mean Gemma 3 4B\?"):
        resolve_model("gema 3 4b")


def test_every_spelling_of_a_bundled_name_keeps_its_meaning():
    for name, model in bundled_models().items():
        for spelling in (name, name.upper(), name.replace("-", " "), model.name, model.location):
            assert exact_model_name(spelling) == spelling
            assert resolve_model(spelling) == bundled_model(name)


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_stays_or_becomes_a_name_that_resolves(text):
    name = exact_model_name(text)
    assert name == text or exact_model_name(name) == name
    assert name == text or resolve_model(name).file_bytes


@pytest.mark.parametrize(
    ("words", "found"),
    [("", True), ("qwe", True), ("qwen3 14", True), ("14b q4", True), ("4b", False), ("qwen3 q8", False)],
)
def test_a_list_narrows_by_the_beginnings_of_words(words, found):
    assert has_words(words, "Qwen3 14B", "Qwen/Qwen3-14B-GGUF:Q4_K_M") is found


def saved_model(path, *options):
    cli("plan", "--device", "orin-nano", *options, "--save", path)
    return yaml.safe_load(path.read_text())


def test_a_project_stores_the_exact_name(tmp_path):
    saved = saved_model(tmp_path / "one.yaml", "--model", "gemma 3 4b q5")
    assert saved["model"] == "unsloth/gemma-3-4b-it-GGUF:Q5_K_M"


def test_a_service_stores_the_exact_name(tmp_path):
    saved = saved_model(tmp_path / "two.yaml", "--service", "llm=qwen3 1.7b", "--service", "stt=whisper-tiny")
    assert saved["services"]["llm"]["model"] == "unsloth/Qwen3-1.7B-GGUF:Q4_K_M"


def test_a_model_in_the_named_engines_store_keeps_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    store_model(tmp_path, "registry.ollama.ai/library/qwen3/8b", write_gguf(tmp_path / "own.gguf"))
    saved = saved_model(tmp_path / "stored.yaml", "--model", "qwen3:8b", "--engine", "ollama")
    assert saved["model"] == "qwen3:8b"


def test_a_running_server_is_asked_for_the_name_as_it_was_typed(server, tmp_path):
    assert attached_model("qwen3-8b", "chat").hub_id == "qwen3-8b"
    saved = saved_model(tmp_path / "attached.yaml", "--model", "qwen3-8b", "--endpoint", server.url)
    assert saved["model"] == "qwen3-8b"


def test_words_plan_on_either_machine(place):
    assert place.machine.models.find("qwen3 8b", from_home=True).model.file == "Qwen3-8B-Q4_K_M.gguf"


def test_each_model_is_listed_once_by_a_name_that_is_exact():
    listed = [model["reference"] for model in cli_json("models")["models"] if model["label"] == "catalogue"]
    assert listed == [exact_model_name(f"{model.title} gguf") for model in catalogue_models()]


def test_a_models_variants_are_listed_without_a_network():
    listed = [variant["reference"] for variant in cli_json("models", "qwen3 8b")["models"]]
    assert [resolve_model(name).quantization for name in listed] == ["Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]
