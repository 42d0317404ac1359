"""Taking a row into a project."""

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.ranking.taking import take_device, take_model, without_example_engines
from edge_tuner.app.project.example import example_setup
from edge_tuner.app.project.setup import set_up
from edge_tuner.schema.errors import BadInputError
from tests.app.ranking.test_ranking import assistant, project
from tests.support.builders import TEXT
from tests.support.offers import bundled_offer, gguf_offer
from tests.support.services import CHAT_GGUF


def test_a_named_engine_gives_way_only_if_it_cannot_serve_the_model():
    assert take_model(project(engine="ollama"), gguf_offer("tiny")).setup.project.engine == "ollama"
    taken = take_model(project(model=TEXT, engine="vllm", image="vllm/vllm-openai"), gguf_offer("tiny"))
    assert (taken.setup.project.engine, taken.setup.project.image) == ("llamacpp", "")
    assert taken.notes[0] == "llama.cpp serves it, in place of vLLM."
    assert taken.notes[1].endswith("dropped: image.")


def test_what_belonged_to_the_old_model_is_dropped_and_the_rest_stays():
    settings = "gpu_layers=10", "speculation=draft", "draft_model=d.gguf", "extra_flags=--lora a.gguf"
    setup = project(*settings, "kv_dtype=q8_0", "max_num_seqs=3")
    taken = take_model(setup, gguf_offer("tiny"))
    assert taken.setup.project == replace(
        project("kv_dtype=q8_0", "max_num_seqs=3").project, model="acme/tiny:tiny-Q4_K_M.gguf"
    )
    assert taken.notes[0].endswith("dropped: draft_model, speculation, gpu_layers, extra_flags.")
    assert take_model(setup, gguf_offer("tiny"), kept={"gpu_layers"}).setup.project.tuning.gpu_layers == 10


def test_flags_that_name_no_file_stay_with_their_engine():
    setup = project("extra_flags=--mlock", "gpu_layers=0")
    tuning = take_model(setup, gguf_offer("tiny")).setup.project.tuning
    assert (tuning.extra_flags, tuning.gpu_layers) == ("--mlock", 0)
    assert take_model(setup, bundled_offer(TEXT)).setup.project.tuning.extra_flags == ""


def test_one_models_remote_code_is_never_trusted_for_another():
    offer = bundled_offer("qwen3-0.6b")
    offer = replace(offer, model=replace(offer.model, needs_remote_code=True))
    assert not take_model(project(model=TEXT, trust_remote_code=True), offer).setup.project.trust_remote_code


def test_the_projects_own_model_changes_nothing():
    setup = project("gpu_layers=10")
    assert take_model(setup, bundled_offer(CHAT_GGUF)) == (setup, ())


def test_an_attached_project_gets_an_engine_of_its_own():
    setup = project(device=None, model=None, endpoint=["http://127.0.0.1:1"], task="chat")
    taken = take_model(setup, gguf_offer("tiny")).setup
    assert (taken.attached, taken.project.endpoints, taken.kind.name) == (False, (), "llamacpp")


def test_only_the_chosen_service_changes():
    setup = assistant()
    services = take_model(setup, bundled_offer("whisper-base"), "stt").setup.project.services
    assert services == {
        **setup.project.services,
        "stt": replace(setup.project.services["stt"], model="whisper-base"),
    }
    with pytest.raises(BadInputError, match="is transcribe, and that of the service tts is speak"):
        take_model(setup, bundled_offer("whisper-base"), "tts")


def test_another_device_keeps_the_users_and_the_context_but_not_the_power_mode():
    setup = project("max_num_seqs=3", "max_model_len_stage0=512", "kv_fraction_stage0=0.5", power_mode="7W")
    moved = take_device(setup, "raspberry-pi-5-8gb").setup
    assert moved.project.class_table["arm64_cpu"] == {"max_num_seqs": 3, "max_model_len_stage0": 512}
    assert moved.project.power_mode == ""


def test_only_the_example_loses_its_second_engine():
    example = example_setup(project().host)
    two = set_up(
        replace(example.project, tuning=replace(example.project.tuning, engines=2)),
        example.host,
        example.resolved,
    )
    assert without_example_engines(two).project.tuning.engines == 1
    assert without_example_engines(project(engines="2")).project.tuning.engines == 2
