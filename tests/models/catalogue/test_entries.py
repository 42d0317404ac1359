"""The bundled catalogue's own figures, and the plans that they give without a network."""

import pytest

from edge_tuner.models.catalogue.entries import catalogue_entries
from edge_tuner.models.catalogue.profiles import tensor_bytes
from edge_tuner.models.gguf.quantization import quantization_in
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.storage.catalogue.files import (
    catalogue_folder,
    catalogue_models,
    read_catalogue_model,
    write_catalogue_model,
)
from edge_tuner.storage.places import bundled
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import cpu_device
from tests.support.gguf_models import gguf_setup
from tests.support.processes import cli_json


def test_it_has_twenty_chat_models_from_a_third_of_a_billion_to_35_billion_and_the_speech_models():
    usual = [entry.profile for entry in catalogue_entries() if entry.is_usual]
    billions = [model.parameters / 1e9 for model in usual if model.task == CHAT and model.tensors]
    assert len(billions) >= 20
    assert 0.3 < min(billions) < 0.4
    assert 34 < max(billions) <= 35
    assert {model.task for model in usual} == {CHAT, SPEAK, TRANSCRIBE}


def test_each_entry_is_what_its_reference_and_its_location_resolve_to():
    entries = catalogue_entries()
    assert len({entry.profile.location for entry in entries}) == len(entries)
    for entry in entries:
        assert resolve_model(entry.reference) == entry.profile
        assert resolve_model(entry.profile.location) == entry.profile
        assert entry.profile.source


def test_no_repository_of_a_bundled_profile_is_catalogued_again():
    of_profiles = {model.hub_id for model in bundled_models().values()}
    catalogued = [model.hub_id for model in catalogue_models()]
    assert len(set(catalogued) - of_profiles) == len(catalogued)


def test_the_tensors_of_each_file_add_up_to_its_listed_size():
    for model in catalogue_models():
        for file in model.files:
            assert quantization_in(file.name) == file.quantization
            assert MIB < file.header_bytes < 20 * MIB, file.name
            listed_bytes = file.size_bytes - file.header_bytes
            assert tensor_bytes(model, file) == pytest.approx(listed_bytes, rel=0.03), file.name


def test_the_manual_lists_every_file():
    manual = bundled("docs/catalogue.md").read_text(encoding="utf-8")
    for model in catalogue_models():
        quantizations = ", ".join(file.quantization for file in model.files)
        assert f"| {model.title} | {model.hub_id} | {quantizations} |" in manual


def test_the_files_are_as_the_refresh_would_write_them(tmp_path):
    for path in catalogue_folder().iterdir():
        write_catalogue_model(tmp_path / path.name, read_catalogue_model(path))
        assert (tmp_path / path.name).read_text() == path.read_text()


@pytest.mark.parametrize(
    ("words", "published"),
    [
        ("qwen3 4b instruct", 4_022_468_096),
        ("qwen3 8b", 8_190_735_360),
        ("qwen3 14b", 14_768_307_200),
        ("qwen3.5 9b", 8_953_803_264),
        ("gemma 3 12b", 11_766_034_176),
        ("gemma 4 12b", 11_907_350_576),
        ("phi 4", 14_659_507_200),
        ("lfm2.5 1.2b", 1_170_340_608),
        ("granite tiny", 6_939_037_248),
        ("ministral 3b", 3_429_006_336),
        ("ministral 14b", 13_506_078_720),
    ],
)
def test_the_tensors_have_the_published_number_of_parameters(words, published):
    """The counts are from public projects. Only that for Ministral 14B differs at all, by 5,120."""
    assert resolve_model(words).parameters == pytest.approx(published, rel=1e-6)


def test_every_file_plans_with_known_caches_and_all_of_its_weights():
    device = cpu_device(ram=128 * GIB)
    for entry in catalogue_entries():
        if (model := entry.profile).tensors:
            plan = gguf_setup(device, model).plan
            assert model.layers
            assert not model.unknown_cache
            assert plan.fits, entry.reference
            assert plan.first_stage.kv_cache_memory_bytes > 0
            assert plan.first_stage.weights_bytes >= 0.95 * model.file_bytes, entry.reference


def test_a_hybrid_models_plan_has_the_cache_of_a_public_log():
    settings = ("max_num_seqs=1", "max_model_len_stage0=131072", "kv_dtype=q8_0")
    options = [word for setting in settings for word in ("--set", setting)]
    plan = cli_json("plan", "--device", "nvidia-laptop-8gb", "--model", "qwen3.5 4b", *options)
    assert plan["engines"][0]["stages"][0]["kv_cache_memory_bytes"] == 2226.25 * MIB


def test_a_mixture_keeps_its_experts_apart_from_its_other_weights():
    model = resolve_model("qwen3 30b q8")
    assert (model.expert_count, model.experts_per_token) == (128, 8)
    assert {layer.fixed_bytes for layer in model.roles.experts} == {3 * 128 * 2048 * 768 * 34 // 32}
