import json
import signal

import pytest

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import Geometry
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import CONFIG, write_checkpoint, write_gguf, write_safetensors
from tests.support.processes import alive, cli, cli_json, descendants, start_cli, wait_for, write_fake_vllm
from tests.support.servers import Hub


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "tiny")


def test_a_folder_gives_geometry_and_weights(folder):
    model = resolve_model(str(folder))
    assert (model.geometry, model.max_positions) == (Geometry(layers=2, kv_heads=2, head_dim=32), 1024)
    assert model.stages[0].loaded_bytes("float32") == 4 * 256_000
    assert model.file_bytes == (folder / "model.safetensors").stat().st_size


def test_a_nested_config_and_its_explicit_head_size_are_used(tmp_path):
    folder = write_checkpoint(tmp_path, {"hidden_size": 1, "text_config": {**CONFIG, "head_dim": 128}})
    assert resolve_model(str(folder)).geometry.head_dim == 128


def test_each_shard_counts_once_and_quantized_tensors_as_stored(folder):
    write_safetensors(folder / "a.safetensors", packed=("I32", [100]), scale=("F16", [10]))
    write_safetensors(folder / "b.safetensors", norm=("F32", [5]))
    index = {"weight_map": {"packed": "a.safetensors", "scale": "a.safetensors", "norm": "b.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert resolve_model(str(folder)).stages == (Weights(float_parameters=15, fixed_bytes=400),)


def test_a_speech_model_has_its_codec_as_a_second_stage(tmp_path):
    write_checkpoint(tmp_path, {"model_type": "qwen3_tts", "talker_config": CONFIG})
    write_safetensors(tmp_path / "speech_tokenizer/model.safetensors", codec=("F32", [7]))
    model = resolve_model(str(tmp_path))
    assert [stage.float_parameters for stage in model.stages] == [256_000, 7]
    assert model.needs_remote_code


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b'{\n"a": }', r"config\.json, line 2"),
        ("config.json", b"[]", "one JSON object"),
        ("config.json", b'{"num_hidden_layers": "many"}', "num_hidden_layers must be a whole number"),
        ("model.safetensors", b"\xff" * 64, "header is damaged"),
        ("model.safetensors", b"", "header is damaged"),
        ("model.safetensors", b"version https://git-lfs", "git lfs pull"),
        (
            "model.safetensors.index.json",
            b'{"weight_map": {"w": "gone.safetensors"}}',
            r"gone\.safetensors is missing",
        ),
    ],
)
def test_a_broken_file_is_named(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        resolve_model(str(folder))


def test_a_cut_download_is_noticed(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(BadInputError, match="shorter than its header"):
        resolve_model(str(folder))


@pytest.mark.parametrize("name", ["qwen3-tts-0.6b", "Qwen3-TTS 0.6B", "Qwen/Qwen3-TTS-12Hz-0.6B-CustomVoice"])
def test_a_bundled_model_answers_to_its_names(name):
    assert resolve_model(name) is bundled_models()["qwen3-tts-0.6b"]


@pytest.fixture
def hub(folder, monkeypatch):
    with Hub(folder) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(folder.parent)))
        yield hub


def test_planning_a_hub_model_downloads_only_its_config(hub, folder):
    assert (
        cli_json("plan", "--model", "acme/tiny")["engines"] == cli_json("plan", "--model", folder)["engines"]
    )
    assert hub.whole_downloads == ["config.json"]


def test_a_run_downloads_the_weights_once(hub, folder):
    write_safetensors(folder / "onnx/other.safetensors", copy=("F32", [9]))
    for _ in range(2):
        assert cli_json("run", "--model", "acme/tiny", "--requests", 1)["requests"]["completed"] == 1
    assert sorted(hub.whole_downloads) == ["config.json", "model.safetensors", "tokenizer.json"]


def test_a_download_shows_its_size_and_can_be_cancelled(hub):
    hub.stalls = True
    with start_cli("run", "--model", "acme/tiny") as run:
        wait_for(lambda: "model.safetensors" in hub.whole_downloads)
        started = descendants(run.pid)
        run.send_signal(signal.SIGINT)
        _, progress = run.communicate(timeout=30)
    assert "Downloading acme/tiny: 0% of 500 KiB" in progress
    assert (run.returncode, alive(started)) == (130, [])


@pytest.mark.parametrize(
    ("name", "message"), [("acme/gated", "Accept its licence"), ("acme/typo", "Check its spelling")]
)
def test_a_model_that_the_hub_withholds_is_explained(hub, name, message):
    assert message in cli("plan", "--model", name, status=2).stderr


@pytest.mark.parametrize(("status", "headers"), [(403, {}), (404, {"X_Error_Code": "RepoNotFound"})])
def test_a_refused_download_does_not_blame_the_spelling_of_a_planned_model(hub, status, headers):
    hub.handle = lambda handler: handler.reply(status, **headers)
    with pytest.raises(BadInputError, match=r"^Hugging Face .* acme/tiny.* name it by its path") as refusal:
        run_downloader(DownloadRequest(hub_id="acme/tiny"), print, lambda: False)
    assert "spelling" not in str(refusal.value)


def test_a_quantized_checkpoint_says_so(tmp_path):
    folder = write_checkpoint(tmp_path, {**CONFIG, "quantization_config": {"quant_method": "awq"}})
    assert resolve_model(str(folder)).quantization == "awq"


def test_variants_are_listed_and_a_gguf_one_is_planned_without_downloading_it(hub, folder):
    for name in ("tiny-Q4_K_M.gguf", "tiny-q8_0.gguf", "mmproj-f16.gguf"):
        write_gguf(folder / name)
    hub.siblings = {"acme/tiny-AWQ": write_checkpoint(folder.parent / "awq")}
    labels = {model["label"]: model["reference"] for model in cli_json("models", "acme/tiny")["models"]}
    assert labels == {
        "Original": "acme/tiny",
        "AWQ": "acme/tiny-AWQ",
        "GGUF Q4_K_M": "acme/tiny:tiny-Q4_K_M.gguf",
        "GGUF Q8_0": "acme/tiny:tiny-q8_0.gguf",
    }
    assert (
        cli_json("plan", "--model", "acme/tiny:Q8_0")["engines"]
        == cli_json("plan", "--model", folder / "tiny-q8_0.gguf")["engines"]
    )
    assert hub.whole_downloads == []
    assert "acme/tiny:Q4_K_M" in cli("plan", "--model", "acme/tiny:Q2_K", status=2).stderr


def test_a_split_model_on_the_hub_is_described_from_every_parts_header(hub, folder):
    write_gguf(folder / "tiny-UD-Q4_K_XL.gguf", split_max_tensors=1)
    (listed,) = (model for model in cli_json("models", "acme/tiny")["models"] if "GGUF" in model["label"])
    model = resolve_model("acme/tiny:UD-Q4_K_XL")
    assert (listed["label"], model.quantization) == ("GGUF UD-Q4_K_XL", "UD-Q4_K_XL")
    assert (model.parameters, hub.whole_downloads) == (2 * 64 * 256, [])
    assert resolve_model("acme/tiny:Q4_K_XL") == model


def test_downloaded_models_are_listed_and_read_offline(hub, folder, monkeypatch):
    write_checkpoint(folder, {**CONFIG, "architectures": ["LlamaForCausalLM"]})
    write_gguf(folder / "tiny-Q4_K_M.gguf")
    for file in ("", "tiny-Q4_K_M.gguf"):
        run_downloader(DownloadRequest(hub_id="acme/tiny", file=file), lambda _: None, lambda: False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names = ["acme/tiny:tiny-Q4_K_M.gguf", "acme/tiny"]
    assert [model["reference"] for model in cli_json("models")["models"][-2:]] == names
    assert {model["reference"] for model in cli_json("models", "acme/tiny")["models"]} == set(names)
    assert all(cli_json("plan", "--model", name)["fits"] for name in names)
    assert "not in the Hugging Face cache" in cli("plan", "--model", "acme/other", status=1).stderr


def test_a_folder_that_only_shares_a_bundled_name_does_not_hide_it(tmp_path):
    (tmp_path / "qwen3-0.6b").mkdir()
    assert "Qwen3-0.6B" in cli("plan", "--model", "qwen3-0.6b", cwd=tmp_path).stdout
