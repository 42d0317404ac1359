"""Where llama.cpp and Ollama put a GGUF model's weights and caches."""

import pytest
from msgspec.structs import replace

from edge_tuner.engines.model_finding import find_model
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.units import GIB
from tests.support.builders import cpu_device, gpu_device, jetson
from tests.support.gguf_models import gguf_setup, profile_of, qwen3, write_sparse
from tests.support.ollama_store import store_model

UNTIED = qwen3()
TIED = qwen3(tied=True, embeddings="Q6_K")
EMBEDDINGS = TIED.bytes_of("token_embd")
GPU = gpu_device(24 * GIB)
PI_5 = cpu_device(arch="aarch64", cpu_flags=("asimd", "asimddp"))


def planned(device, described, flags="", **values):
    return gguf_setup(device, profile_of(described), flags, **values).plan


def weights(*arguments, **values):
    stage = planned(*arguments, **values).first_stage
    return stage.weights_bytes, stage.gpu_weights_bytes


def test_embeddings_stay_in_ram():
    assert weights(GPU, UNTIED) == (UNTIED.bytes_of(), UNTIED.bytes_of() - UNTIED.bytes_of("token_embd"))


@pytest.mark.parametrize("device", [GPU, jetson(16 * GIB)], ids=["discrete", "unified"])
def test_the_gpu_gets_a_copy_of_tied_embeddings(device):
    assert weights(device, TIED) == (TIED.bytes_of() + EMBEDDINGS, TIED.bytes_of())


def test_position_embeddings_stay_in_ram_and_are_no_part_of_a_tied_copy():
    described = TIED._replace(tensors=TIED.tensors | {"position_embd.weight": ("F32", (256, 1024))})
    assert weights(GPU, described) == (described.bytes_of() + EMBEDDINGS, TIED.bytes_of())


def test_bitnet_computes_its_output_from_the_embeddings_in_ram():
    described = TIED._replace(metadata=_renamed(TIED.metadata, "bitnet"))
    assert weights(GPU, described) == (TIED.bytes_of(), TIED.bytes_of() - EMBEDDINGS)


def test_llamacpp_offloads_the_output_layer_first_and_ollama_last():
    output = UNTIED.bytes_of("output_norm") + 256 * 2048 * 210 // 256
    assert weights(GPU, UNTIED, gpu_layers=2)[1] == output + UNTIED.bytes_of("blk.3.")
    assert weights(GPU, UNTIED, gpu_layers=2, engine="ollama")[1] == UNTIED.bytes_of("blk.2.", "blk.3.")


def test_each_layers_cache_follows_its_layer():
    layer_bytes = 1024 * 2 * 2 * 128 * 2
    one_user = {"max_num_seqs": 1, "max_model_len_stage0": 1024}
    assert planned(GPU, UNTIED, gpu_layers=2, **one_user).engines[0].footprint.kv_bytes == layer_bytes
    assert planned(GPU, UNTIED, **one_user).engines[0].footprint.kv_bytes == 4 * layer_bytes


def test_a_cache_that_flags_keep_off_the_gpu_is_counted_in_ram():
    usual = planned(GPU, UNTIED).engines[0].footprint
    in_ram = planned(GPU, UNTIED, "--no-kv-offload").engines[0].footprint
    assert (in_ram.kv_bytes, in_ram.host_bytes) == (0, usual.host_bytes + usual.kv_bytes)


def test_per_layer_embeddings_stay_in_ram_except_in_ollamas_own_runner():
    described = qwen3(tied=True, embeddings="Q6_K")
    described.tensors["per_layer_token_embd.weight"] = ("Q8_0", (1024, 2048))
    assert weights(GPU, described)[1] == TIED.bytes_of()
    assert weights(GPU, described, engine="ollama")[1] == described.bytes_of()
    newer = EngineReport(version="0.30.0")
    assert weights(GPU, described, engine="ollama", report=newer)[1] == TIED.bytes_of()


@pytest.mark.parametrize(
    ("device", "flags", "built_with", "copies"),
    [
        (PI_5, "", None, 1),
        (PI_5, "", ("NEON", "DOTPROD", "REPACK"), 1),
        (PI_5, "", ("NEON", "REPACK"), 0),
        (PI_5, "--no-repack", None, 0),
        (replace(PI_5, cpu_flags=("asimd",)), "", None, 0),
        (cpu_device(cpu_flags=("avx2",)), "", None, 0),  # which repacks other types
    ],
)
def test_a_cpu_that_repacks_tied_embeddings_holds_them_twice(device, flags, built_with, copies):
    report = EngineReport(vector_instructions=built_with)
    assert weights(device, TIED, flags, report=report) == (TIED.bytes_of() + copies * EMBEDDINGS, 0)
    assert weights(device, UNTIED, flags, report=report) == (UNTIED.bytes_of(), 0)


def test_ollamas_own_runner_always_holds_tied_embeddings_twice():
    assert weights(cpu_device(), TIED, engine="ollama") == (TIED.bytes_of() + EMBEDDINGS, 0)
    for_llama_cpp = TIED._replace(metadata=_renamed(TIED.metadata, "qwen2"))
    assert weights(PI_5, for_llama_cpp, engine="ollama") == (TIED.bytes_of(), 0)


def test_layers_that_llamacpp_skips_take_no_memory():
    described = UNTIED._replace(metadata=_renamed(UNTIED.metadata, "glm4") | {"glm4.nextn_predict_layers": 1})
    assert weights(cpu_device(), described)[0] == UNTIED.bytes_of() - UNTIED.bytes_of("blk.3.")


def _renamed(metadata, architecture):
    renamed = {key.replace("qwen3", architecture): value for key, value in metadata.items()}
    return renamed | {"general.architecture": architecture}


def test_a_stored_model_keeps_its_tags_quantization_and_tells_of_its_projector(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    file = write_sparse(tmp_path / "m.gguf", TIED)
    store_model(tmp_path, "hf.co/acme/m-GGUF/UD-Q4_K_XL", file, projector="p" * 2**20)
    model = find_model("ollama:hf.co/acme/m-GGUF:UD-Q4_K_XL")
    plan = gguf_setup(cpu_device(), model, engine="ollama").plan
    assert plan.first_stage.dtype == "UD-Q4_K_XL"
    assert any("projector of 1 MiB" in warning for warning in plan.warnings)
