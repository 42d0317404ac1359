"""Real llama.cpp loads the catalogue's tensors, and a dry run of its quantizer foretells a real file."""

import subprocess

import pytest

from benchmarks.caches import compare
from benchmarks.catalogue import mixed_types, write_standin_of
from edge_tuner.models.catalogue.profiles import header_of, stored_bytes
from edge_tuner.models.gguf.profile import read_headers
from edge_tuner.storage.catalogue.files import catalogue_folder, read_catalogue_model

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores]


def test_llama_cpp_loads_an_entrys_tensors_and_allocates_the_planned_cache(engines, tmp_path):
    model = read_catalogue_model(catalogue_folder() / "lfm2.5-350m.json")
    shapes = {tensor.name: tensor.shape for tensor in header_of(model, model.usual_file).tensors}
    write_standin_of(path := tmp_path / "standin.gguf", model.metadata, shapes, model.vocabulary_size)
    settings = {"max_num_seqs": 2, "max_model_len_stage0": 4096}
    compared = compare(path, engines / "llama.cpp/bin/llama-fit-params", settings)
    assert compared.planned_mib == pytest.approx(compared.engine_mib, abs=0.05)


def test_the_types_that_are_derived_for_a_stand_in_are_those_of_the_real_file(engines, gguf, tmp_path):
    quantize = engines / "llama.cpp/bin/llama-quantize"
    real_path = tmp_path / "real.gguf"
    command = [quantize, "--allow-requantize", gguf, real_path, "Q4_K_M", "1"]
    subprocess.run(command, capture_output=True, check=True)
    (real,) = read_headers(real_path)
    metadata = {key: value for key, value in real.metadata.items() if key.startswith("llama.")}
    shapes = {tensor.name: tensor.shape for tensor in real.tensors}
    standin = tmp_path / "standin.gguf"
    write_standin_of(standin, metadata | {"general.architecture": "llama"}, shapes, 512)

    types = mixed_types(quantize, standin, "Q4_K_M")
    derived = {name: stored_bytes(shape, types[name] or "F32") for name, shape in shapes.items()}
    assert derived == {tensor.name: tensor.stored_bytes for tensor in real.tensors}
