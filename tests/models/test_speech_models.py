"""Voices and Whisper models: reading them, fetching them, and converting Whisper for CTranslate2."""

import asyncio
import json

import numpy as np
import pytest
from msgspec.structs import replace

from edge_tuner.installers.store import private_folder
from edge_tuner.models.copies import copy_model, whole_copy
from edge_tuner.models.hub.cache import cached_models, local_path
from edge_tuner.models.resolve import resolve_model
from edge_tuner.models.speech.conversion import convert_whisper
from edge_tuner.models.speech.converted import converted_folder
from edge_tuner.models.starters import note_starter
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.session.engines.weights import fetch_weights
from edge_tuner.storage.profiles import bundled_models
from tests.support.processes import cli, cli_json
from tests.support.servers import Hub
from tests.support.speech_models import (
    TOKENS,
    VOICE_BYTES,
    VOICE_SETTINGS,
    WIDTH,
    whisper_tensors,
    write_voice,
    write_whisper,
)

AMY = "en/en_US/amy/low/en_US-amy-low.onnx"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def converted(source):
    convert_whisper(source, "it", lambda _: None)
    return converted_folder(source)


def fetch(model):
    return asyncio.run(fetch_weights(model, lambda _: None))


@pytest.fixture
def original(tmp_path):
    return write_whisper(tmp_path / "original")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Commands that ask it run in processes of their own, since its library reads its address once."""
    with Hub(tmp_path / "none") as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        yield hub


@pytest.mark.parametrize("named", ["mine.onnx", "mine.onnx.json", ""])
def test_a_voice_is_read_from_either_file_or_its_folder(tmp_path, named):
    voice = write_voice(tmp_path / "voices/mine.onnx")
    model = resolve_model(str(voice.parent / named))
    assert (model.name, model.task, model.sample_rate) == ("mine", "speak", 16000)
    assert (local_path(model), model.file_bytes) == (voice, len(VOICE_BYTES))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.onnx", VOICE_BYTES[:100], "Download it again"),
        ("v.onnx", b"", "not an ONNX file"),
        ("v.onnx", b"\xff" * 50, "not an ONNX file"),
        ("v.onnx", LFS_POINTER, "git lfs pull"),
        ("v.onnx.json", None, "needs its settings beside it"),
        ("v.onnx.json", b'{"phoneme_id_map": {}}', "settings of a Piper voice.*audio"),
        ("v.onnx.json", json.dumps(VOICE_SETTINGS).encode("utf-8-sig"), "no byte-order mark"),
        ("v.onnx.json", b"{", "settings of a Piper voice"),
    ],
)
def test_a_damaged_voice_is_refused_with_the_cause(tmp_path, name, content, message):
    voice = write_voice(tmp_path / "v.onnx")
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        resolve_model(str(voice))


def test_any_voice_of_the_catalogue_is_planned_unfetched_and_then_fetched_alone(hub, tmp_path):
    write_voice(tmp_path / "catalogue" / AMY)
    write_voice(tmp_path / "catalogue/en/en_US/amy/high/en_US-amy-high.onnx")
    hub.siblings = {"rhasspy/piper-voices": tmp_path / "catalogue"}
    plan = cli_json("plan", "--model", "piper-en_us-amy-low", own_process=True)
    assert plan["engines"][0]["stages"][0]["weights_bytes"] == len(VOICE_BYTES)
    assert hub.whole_downloads == [f"{AMY}.json"]
    refusal = cli("plan", "--model", "piper-en_US-amy-medium", status=2, own_process=True).stderr
    assert "has no voice en_US-amy-medium" in refusal

    path = fetch(replace(bundled_models()["piper-en_US-lessac-low"], file=AMY))
    assert hub.whole_downloads == [f"{AMY}.json", AMY]
    assert local_path(resolve_model("piper-en_US-amy-low")) == path
    assert cached_models() == {f"rhasspy/piper-voices:{AMY}": len(VOICE_BYTES)}


def test_a_converted_whisper_has_the_shape_of_its_original(original):
    before, after = (resolve_model(str(folder)) for folder in (original, converted(original)))
    assert (before.weights_format, after.weights_format) == ("safetensors", "ctranslate2")
    for model in (before, after):
        assert (model.task, model.hidden_size, model.encoder_layers, model.layer_count) == (
            "transcribe",
            WIDTH,
            2,
            1,
        )
    assert after.parameters == before.parameters + 4 * WIDTH  # Each attention's keys gain a bias of zeros.
    vocabulary = json.loads((converted(original) / "vocabulary.json").read_text())
    assert vocabulary[:9] == [*TOKENS, "<|0.00|>", "<|0.02|>"]
    assert json.loads((converted(original) / "config.json").read_text())["lang_ids"] == [4, 5]


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_every_stored_type_converts_to_the_same_file(original, tmp_path, dtype):
    other = write_whisper(tmp_path / dtype, dtype=dtype)
    assert (converted(other) / "model.bin").read_bytes() == (converted(original) / "model.bin").read_bytes()


def test_an_untied_head_is_kept(tmp_path):
    head = np.full((1000, WIDTH), 0.375)
    source = write_whisper(
        tmp_path / "m", whisper_tensors() | {"proj_out.weight": head}, tie_word_embeddings=False
    )
    assert head.astype("<f2").tobytes() in (converted(source) / "model.bin").read_bytes()


def test_a_model_that_was_trained_on_is_converted_anew_in_place_of_the_old(original):
    earlier = converted(original)
    write_whisper(original, dtype="F16")
    assert converted(original) != earlier
    assert not earlier.exists()


def test_a_failed_conversion_names_the_cause_and_is_not_taken_for_a_model(tmp_path):
    tensors = whisper_tensors()
    del tensors["model.encoder.layers.1.fc2.bias"]
    source = write_whisper(tmp_path / "m", tensors)
    with pytest.raises(BadInputError, match=r"lacks the tensor encoder\.layers\.1\.fc2\.bias"):
        converted(source)
    assert not converted_folder(source).exists()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.bin", lambda data: data[:-5000], "Download it again"),
        ("model.bin", lambda data: data[:3], "Download it again"),
        ("model.bin", lambda data: data.replace(b"WhisperSpec", b"Wav2Vec2Spe"), "not a Whisper model"),
        ("model.bin", lambda data: b"\xff" * 100, "header is damaged"),
        ("model.bin", lambda data: LFS_POINTER, "git lfs pull"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("vocabulary.json", None, "lacks Whisper's vocabulary.json"),
    ],
)
def test_a_damaged_ctranslate2_folder_is_refused_with_the_cause(original, name, change, message):
    path = converted(original) / name
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(BadInputError, match=message):
        resolve_model(str(path.parent))


def test_published_files_are_preferred_and_only_those_needed_are_fetched(hub, original):
    published = converted(original)
    (published / "README.md").write_text("A model.")
    hub.siblings = {"Systran/faster-whisper-tiny": published, "openai/whisper-tiny": original}
    assert "models--Systran--faster-whisper-tiny" in fetch(bundled_models()["whisper-tiny"]).parts
    assert hub.whole_downloads == ["config.json", "tokenizer.json", "vocabulary.json", "model.bin"]


def test_without_them_the_original_is_converted_once_and_can_be_deployed(hub, original, tmp_path):
    model = bundled_models()["whisper-tiny"]
    hub.siblings = {"openai/whisper-tiny": original}
    path = fetch(model)
    assert (path / "model.bin").read_bytes() == (converted(original) / "model.bin").read_bytes()
    assert local_path(model) == path
    copy_model(model, path, "", tmp_path / "copy")
    assert resolve_model(str(local_path(whole_copy(model, "", tmp_path / "copy")))).task == "transcribe"


def test_where_neither_can_be_had_the_error_names_both(hub):
    with pytest.raises(EdgeTunerError, match=r"(?s)Systran/faster-whisper-tiny.*openai/whisper-tiny"):
        fetch(bundled_models()["whisper-tiny"])


def test_a_ctranslate2_repository_is_planned_from_its_first_bytes(hub, original):
    hub.siblings = {"acme/ears": converted(original)}
    (engine,) = cli_json("plan", "--model", "acme/ears", own_process=True)["engines"]
    parameters = resolve_model(str(original)).parameters
    assert engine["stages"][0]["weights_bytes"] == pytest.approx(parameters, rel=0.02)
    assert hub.whole_downloads == []


def test_the_starters_that_setup_installed_serve_their_bundled_names_without_the_hub(hub):
    whisper = bundled_models()["whisper-tiny"]
    voice = bundled_models()["piper-en_US-ljspeech-medium"]
    installed = private_folder() / "whisper-model-00000000"
    note_starter(installed, write_whisper(installed / "whisper-tiny"), "openai/whisper-tiny", "")
    assert fetch(whisper) == converted_folder(installed / "whisper-tiny")

    installed = private_folder() / "voice-model-00000000"
    write_voice(installed / "voice/ours.onnx")
    note_starter(installed, installed / "voice/ours.onnx", voice.hub_id, voice.file)
    assert fetch(voice) == installed / "voice/ours.onnx"
    assert hub.whole_downloads == []
    assert local_path(voice, revision="0" * 40) is None
    assert local_path(bundled_models()["piper-en_US-lessac-low"]) is None
