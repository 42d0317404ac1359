"""The `docker run` line that is exported for each sort of device, and the file that goes with it."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml

from edge_tuner.deploy.folder import unusual
from edge_tuner.deploy.targets.docker_run import run_arguments
from edge_tuner.installers.docker_engine import usual_engine
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.units import GIB
from tests.support.builders import cpu_device, jetson, setup_for, write_gguf
from tests.support.containers import after
from tests.support.exports import launch_line
from tests.support.processes import cli

pytestmark = pytest.mark.usefixtures("home")


def exported_words(tmp_path, device, *options):
    cli(
        "export", "--device", device, "--image", "acme/engine", *options, "--force", "-o", tmp_path / "e.yaml"
    )
    return shlex.split(launch_line(tmp_path / "e.yaml"))


@pytest.mark.parametrize(
    ("device", "runtime", "gpus"),
    [
        ("orin-nano", ["nvidia"], []),
        ("thor", ["nvidia"], []),
        ("dgx-spark", [], ["all"]),
        ("nvidia-laptop-8gb", [], ["all"]),
        ("raspberry-pi-5", [], []),
    ],
)
def test_a_linux_device_gets_its_gpu_in_its_usual_way_and_the_hosts_loopback(tmp_path, device, runtime, gpus):
    words = exported_words(tmp_path, device)
    assert (after(words, "--runtime"), after(words, "--gpus")) == (runtime, gpus)
    assert (after(words, "--network"), after(words, "--publish")) == (["host"], [])
    assert after(words, "--host") == ["127.0.0.1"]
    assert {"VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo"} <= set(after(words, "--env"))
    assert ("NCCL_SOCKET_IFNAME=lo" in after(words, "--env")) == bool(runtime or gpus)


@pytest.mark.parametrize(
    ("accelerator", "files"),
    [("vulkan_unified", ["/dev/dri"]), ("rocm_discrete", ["/dev/dri", "/dev/kfd"]), ("none", [])],
)
def test_another_makers_gpu_is_passed_as_its_device_files(accelerator, files):
    device = cpu_device(host_os="linux", accelerator=accelerator)
    words = run_arguments(KINDS["llamacpp"], "acme/engine", device, usual_engine(device))
    assert after(words, "--device") == files


@pytest.mark.parametrize("system", ["darwin", "windows", "wsl2"])
def test_docker_desktop_publishes_a_port_on_loopback(tmp_path, system):
    profile = tmp_path / "device.json"
    profile.write_text(
        json.dumps({"host_os": system, "arch": "x86_64", "n_logical": 4, "ram_total_bytes": 32 * GIB})
    )
    words = exported_words(tmp_path, profile)
    assert (after(words, "--network"), after(words, "--publish")) == ([], ["127.0.0.1:8000:8000"])
    assert after(words, "--host") == ["0.0.0.0"]


@pytest.mark.parametrize(
    ("device", "model", "capabilities"),
    [
        ("raspberry-pi-5", "qwen3-0.6b", ["SYS_NICE"]),
        ("raspberry-pi-5", "qwen3-tts-0.6b", ["SYS_NICE"]),
        ("orin-nx", "qwen3-0.6b", []),
    ],
)
def test_only_an_engine_that_binds_its_threads_may_move_their_memory(tmp_path, device, model, capabilities):
    assert after(exported_words(tmp_path, device, "--model", model), "--cap-add") == capabilities


def test_an_image_that_keeps_its_cache_elsewhere_downloads_into_the_one_that_is_mounted(tmp_path):
    words = exported_words(tmp_path, "orin-nx")
    target = after(words, "--mount")[0].rpartition("target=")[2]
    elsewhere = "/data/models/huggingface"  # as jetson-containers' images set it
    in_image = dict.fromkeys(("HF_HOME", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE"), elsewhere)
    environment = in_image | dict(setting.split("=") for setting in after(words, "--env"))
    ask = "from huggingface_hub import constants; print(constants.HF_HUB_CACHE, constants.HF_TOKEN_PATH)"
    answer = subprocess.check_output([sys.executable, "-c", ask], env=environment, text=True)
    assert answer.split() == [f"{target}/hub", f"{target}/token"]
    assert elsewhere not in environment.values()


def test_the_cache_is_made_before_it_is_mounted_on_a_new_board(tmp_path):
    exported_words(tmp_path, "orin-nx")
    first_command = next(
        line for line in (tmp_path / "e.yaml").read_text().splitlines() if line.startswith("#   ")
    )
    subprocess.run(["sh", "-c", first_command[4:]], env={"HOME": str(tmp_path / "new")}, check=True)
    assert (tmp_path / "new/.cache/huggingface").is_dir()


@pytest.mark.parametrize(
    ("image", "program"),
    [
        ("ghcr.io/nvidia-ai-iot/llama_cpp:latest-jetson-orin", "llama-server"),
        ("ghcr.io/ggml-org/llama.cpp:server-cuda", "/app/llama-server"),
    ],
)
def test_llamacpp_is_exported_in_its_image_with_layers_on_the_gpu(tmp_path, image, program):
    model = write_gguf(tmp_path / "m.gguf")
    cli("export", "--device", "orin-nano", "--model", model, "--image", image, "-o", tmp_path / "e.sh")
    words = shlex.split((tmp_path / "e.sh").read_text().replace("\\\n", ""), comments=True)
    assert words[:3] == ["exec", "docker", "run"]
    assert (after(words, "--entrypoint"), after(words, program)) == ([program], [image])
    assert after(words, "--mount") == [f"type=bind,source={model},target={model},readonly"]
    assert (after(words, "--runtime"), after(words, "--n-gpu-layers")) == (["nvidia"], ["3"])


def test_graph_sizes_survive_a_vllm_that_passes_every_value_on_as_a_string():
    setup = setup_for(jetson(32 * GIB), enforce_eager_stage0=False)
    passed_on = str(yaml.safe_load(setup.spec(0).config)["compilation-config"])
    sizes = list(setup.plan.first_stage.cudagraph_capture_sizes)
    assert json.loads(passed_on) == {"cudagraph_capture_sizes": sizes}
    assert sizes
    assert unusual(setup.specs(), setup.kind) == ""


@pytest.mark.parametrize(
    ("config", "asked"),
    [
        ("compilation-config:\n  cudagraph_capture_sizes: [1, 2]", []),
        (
            """compilation-config: '{"cudagraph_capture_sizes": [1], "backend": "evil.run"}'""",
            ["backend=evil.run"],
        ),
        ("compilation-config: '{broken'", ["compilation-config={broken"]),
    ],
)
def test_only_graph_sizes_need_no_consent_in_either_form_of_the_compilation_config(config, asked):
    assert KINDS["vllm"].unusual_in_config(config) == asked
