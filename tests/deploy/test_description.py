"""The description of what runs, from which the container targets write."""

import dataclasses
import re

import pytest
import yaml
from msgspec.structs import replace

from edge_tuner.app.deploying.shipments import shipment_of, useful_options, why_gateway
from edge_tuner.app.project.setup import set_up
from edge_tuner.deploy.description.builder import describe
from edge_tuner.deploy.description.containers import API_KEY
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.units import GIB
from edge_tuner.storage.devices import find_device, read_device
from edge_tuner.storage.settings import change_settings
from tests.support.builders import SPEECH, TEXT, cpu_device, setup_for
from tests.support.gguf_models import gguf_setup
from tests.support.services import CHAT_GGUF, VOICE, WHISPER, services_for

LLAMA_CPP = "ghcr.io/ggml-org/llama.cpp:server"
PI = "raspberry-pi-5"
LAPTOP = "nvidia-laptop-8gb"


def device(name):
    return read_device(find_device(name))


def described(setup, network="host", *, numbered_cpus=True, **options):
    return describe(shipment_of(setup, ExportOptions(**options)), network, numbered_cpus=numbered_cpus)


def only_engine(setup, **how):
    (engine,) = described(setup, **how).with_role("engine")
    return engine


@pytest.mark.parametrize(
    ("name", "model", "image", "gpu", "is_root"),
    [
        (PI, CHAT_GGUF, f"{LLAMA_CPP}-b9994", None, False),
        (LAPTOP, CHAT_GGUF, f"{LLAMA_CPP}-cuda-b9994", "nvidia-request", False),
        ("dgx-spark", CHAT_GGUF, f"{LLAMA_CPP}-cuda13-b9994", "nvidia-request", False),
        ("strix-halo", CHAT_GGUF, f"{LLAMA_CPP}-vulkan-b9994", "device-files", True),
        ("orin-nano", CHAT_GGUF, "ghcr.io/nvidia-ai-iot/llama_cpp:b8708-r36.4", "nvidia-runtime", True),
        (PI, TEXT, "docker.io/vllm/vllm-openai-cpu:v0.32.0", None, True),
        (LAPTOP, TEXT, "docker.io/vllm/vllm-openai:v0.32.0", "nvidia-request", False),
        ("orin-nano", TEXT, "ghcr.io/nvidia-ai-iot/vllm:latest-jetson-orin", "nvidia-runtime", True),
        (LAPTOP, SPEECH, "docker.io/vllm/vllm-omni:v0.30.0", "nvidia-request", True),
        ("orin-nano", VOICE, "docker.io/rhasspy/wyoming-piper:2.5.2", None, False),
        ("orin-nano", WHISPER, "docker.io/rhasspy/wyoming-whisper:3.8.1", None, False),
    ],
)
def test_each_kind_has_its_makers_image_for_a_device(name, model, image, gpu, is_root):
    engine = only_engine(setup_for(device(name), model))
    assert engine.image.startswith(image)
    assert (engine.gpu and engine.gpu.way, engine.user is None) == (gpu, is_root)


def test_ollama_has_the_release_that_was_planned_for_and_creates_its_model_after_the_start():
    setup = gguf_setup(device("orin-nano"), CHAT_GGUF, engine="ollama")
    inputs = dataclasses.replace(setup.inputs, report=EngineReport(version="0.31.2"))
    description = described(dataclasses.replace(setup, inputs=inputs), "separate")
    (engine,) = description.with_role("engine")
    assert engine.image == "docker.io/ollama/ollama:0.31.2"
    assert (engine.environment["JETSON_JETPACK"], engine.environment["OLLAMA_HOST"]) == ("6", "0.0.0.0:8000")
    program, verb, model, _, config = engine.after_start
    assert (program, verb, engine.ready.command) == ("ollama", "create", ("ollama", "show", model))
    assert config == "/etc/edge-tuner/engine.Modelfile"
    assert description.files["config/engine/engine.Modelfile"].startswith("FROM /models/Qwen--")


def test_the_projects_own_image_wins():
    change_settings(trusted_images=("acme/llama.cpp:1",))
    setup = setup_for(device(PI), CHAT_GGUF)
    engine = only_engine(set_up(replace(setup.project, image="acme/llama.cpp:1"), setup.host, setup.resolved))
    assert (engine.image, engine.program, engine.user) == ("acme/llama.cpp:1", "llama-server", None)


@pytest.mark.parametrize(
    ("name", "model", "remedy"),
    [
        ("apple-m2", CHAT_GGUF, "set its gpu_layers to 0"),
        (PI, SPEECH, "take a Piper voice"),
        ("orin-nano", SPEECH, "no image for a Jetson"),
        (LAPTOP, WHISPER, "Set its gpu_layers to 0"),
    ],
)
def test_where_there_is_no_image_the_message_says_what_to_do(name, model, remedy):
    with pytest.raises(BadInputError, match=remedy):
        described(setup_for(device(name), model))


def test_those_remedies_work():
    assert not only_engine(setup_for(device("apple-m2"), CHAT_GGUF, gpu_layers=0)).gpu
    assert "cpu" in only_engine(setup_for(device(LAPTOP), WHISPER, gpu_layers=0)).arguments


def test_no_image_is_offered_for_a_32_bit_system():
    with pytest.raises(BadInputError, match="Use --format folder"):
        described(setup_for(cpu_device(arch="armv7l"), CHAT_GGUF))


def test_simulated_engines_are_not_shipped():
    with pytest.raises(BadInputError, match="simulated, so there is nothing"):
        described(gguf_setup(cpu_device(), CHAT_GGUF, engine="simulated"))


def test_a_container_differs_from_the_launch_that_ran_only_in_what_is_local():
    whole = services_for(device("orin-nano"), values={"tts.engines": 2})
    specs = [spec for setup in whole.services.values() for spec in setup.specs()]
    engines = described(whole).with_role("engine")
    assert [engine.name for engine in engines] == ["stt", "llm", "tts-0", "tts-1"]
    for spec, engine in zip(specs, engines, strict=True):
        arguments = engine.arguments[-len(spec.arguments) :]
        changed = {ran for ran, shipped in zip(spec.arguments, arguments, strict=True) if ran != shipped}
        assert all("{" in word for word in changed)
        assert (engine.environment, engine.cpus) == ({"HOME": "/var/tmp", **spec.environment}, spec.cpus)


def test_the_flags_suit_the_image_and_not_the_engine_that_is_installed():
    setup = setup_for(device(PI), CHAT_GGUF)
    newer = dataclasses.replace(setup, plan=replace(setup.plan, lacks=("--no-mmap",)))
    assert "--load-mode" in newer.spec(0).arguments
    assert only_engine(newer).arguments == only_engine(setup).arguments


def test_engines_start_in_turn_once_their_models_are_there():
    order = {each.name: each.after for each in described(services_for(device(PI))).containers}
    assert order == {
        "volume": (),
        **dict.fromkeys(("stt-fetch", "llm-fetch", "tts-fetch"), ("volume",)),
        "stt": ("stt-fetch",),
        "llm": ("llm-fetch", "stt"),
        "tts": ("tts-fetch", "llm"),
        "gateway": ("stt", "llm", "tts"),
    }


def test_services_whose_names_would_clash_as_host_names_get_their_own():
    whole = services_for(cpu_device(8), dict.fromkeys(("Gateway", "a_b", "a-b", "a-b-fetch"), VOICE))
    containers = described(whole, "separate").containers
    names = [container.name for container in containers]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch("[a-z0-9-]+", name) for name in names)
    assert "--attach=Gateway=tcp://gateway-2:8001" in containers[-1].arguments


@pytest.mark.parametrize(
    ("model", "values", "options", "reason"),
    [
        (CHAT_GGUF, {}, {}, ""),
        (VOICE, {}, {"lan_wyoming": True}, ""),
        (CHAT_GGUF, {"engines": 2}, {}, "several engines"),
        (CHAT_GGUF, {"max_inflight": 4}, {}, "admitted"),
        (CHAT_GGUF, {}, {"lan": True}, "a key"),
        (SPEECH, {}, {"lan_wyoming": True}, "does not speak Wyoming"),
        (VOICE, {}, {"gateway_image": "acme/edge-tuner"}, "was named"),
    ],
)
def test_the_gateway_runs_only_where_it_is_needed(model, values, options, reason):
    setup = setup_for(device("dgx-spark"), model, **values)
    chosen = ExportOptions(**options)
    description = described(setup, **options)
    assert reason in why_gateway(setup, chosen)
    assert bool(description.with_role("gateway")) == bool(reason)
    assert ("gateway_image" in useful_options(setup, chosen)) == bool(reason)
    says_to_build = any("Containerfile" in step.command for step in description.steps)
    assert says_to_build == bool(reason and not chosen.gateway_image)


@pytest.mark.parametrize("network", ["host", "shared", "separate"])
@pytest.mark.parametrize("lan", [False, True])
@pytest.mark.parametrize("lan_wyoming", [False, True])
def test_no_port_without_a_key_is_opened_unless_that_was_asked_for(network, lan, lan_wyoming):
    description = described(services_for(device(PI)), network, lan=lan, lan_wyoming=lan_wyoming)
    (gateway,) = description.with_role("gateway")
    http, *wyoming = gateway.ports
    assert (http.reach == "lan") == lan
    assert (API_KEY in gateway.secrets) == (http.address != "127.0.0.1") == (lan or network != "host")
    assert [port.reach for port in wyoming if port.reach == "lan"] == ["lan", "lan"] * lan_wyoming
    inner = [port for engine in description.with_role("engine") for port in engine.ports]
    assert {port.reach for port in inner} == {"gateway"}
    if network != "separate":  # where an address beyond loopback is one that others can reach
        assert {port.address for port in inner + wyoming if port.reach != "lan"} == {"127.0.0.1"}


def test_wyoming_cannot_be_opened_without_speech():
    with pytest.raises(BadInputError, match="no model here does either"):
        described(setup_for(device(PI), CHAT_GGUF), lan_wyoming=True)


def test_memory_counts_a_unified_gpu_and_leaves_room_for_the_files_that_are_read():
    for name in ("orin-nano", LAPTOP):
        setup = setup_for(device(name), CHAT_GGUF)
        footprint = setup.plan.engines[0].footprint
        memory = only_engine(setup).memory
        assert memory.expected_bytes == (footprint.host_bytes if name == LAPTOP else footprint.total_bytes)
        assert memory.limit_bytes >= 1.25 * memory.expected_bytes - 1 + setup.plan.model.file_bytes


def test_a_memory_limit_is_never_above_the_ram_nor_a_guess():
    setup = setup_for(cpu_device(ram=3 * GIB), CHAT_GGUF)
    assert only_engine(setup).memory.limit_bytes <= 3 * GIB
    unsized = dataclasses.replace(setup, plan=replace(setup.plan, cache_basis="left to engine"))
    assert only_engine(unsized).memory.limit_bytes is None


def test_a_tool_that_chooses_the_cpus_gets_only_their_count():
    setup = setup_for(device(PI), TEXT)
    variables = only_engine(setup, numbered_cpus=False).environment
    assert variables["VLLM_CPU_OMP_THREADS_BIND"] == "nobind"
    assert variables["OMP_NUM_THREADS"] == str(len(setup.spec(0).cpus))

    speech = setup_for(device(LAPTOP), SPEECH)
    assert "OMP_PLACES" in speech.spec(0).config
    deploy = yaml.safe_load(described(speech, numbered_cpus=False).files["config/engine/engine.yaml"])
    assert [stage["env"] for stage in deploy["stages"]] == [{"OMP_NUM_THREADS": "1"}] * 2


def test_a_bare_vllm_answers_to_the_models_own_name():
    setup = setup_for(device(PI), TEXT)
    assert only_engine(setup).arguments[-1] == f"--served-model-name={setup.plan.model.hub_id}"


def test_the_fetch_and_the_engine_use_the_pinned_revision():
    shipment = shipment_of(setup_for(device(LAPTOP), SPEECH), ExportOptions())
    assert "is not known" in describe(shipment, "host").steps[0].text
    pinned = replace(shipment, services={"": replace(shipment.services[""], revision="c" * 40)})
    description = describe(pinned, "host")
    _, fetch, engine = description.containers
    assert f"--revision={'c' * 40}" in fetch.arguments
    assert {f"--into={engine.arguments[1]}", "--folder=.", "--folder=speech_tokenizer"} < set(fetch.arguments)
    assert description.steps == ()


def test_the_gateways_image_is_built_without_the_bridge_that_jetpack_6_cannot_run():
    steps = described(services_for(device("orin-nano"))).steps
    (building,) = [step.command for step in steps if step.command.startswith("docker build")]
    assert "--network host" in building
