"""Ollama's own list of GPUs, and the environment that keeps an engine on the planned one."""

import sys

import pytest

from edge_tuner.app.project.sources import read_host
from edge_tuner.engines.inspection import inspect
from edge_tuner.kinds.ollama.gpus import GPU_VARIABLES, gpus_in_log
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.units import GIB
from tests.kinds.test_ollama import on_ollama
from tests.support.builders import GGUF, cpu_device, write_tree
from tests.support.gpus import bundled


def found(name, description, sort="discrete", total="16.0 GiB"):
    """Returns a line as Ollama 0.24 logs it."""
    return (
        'time=2026-05-09T11:30:25Z level=INFO source=types.go:42 msg="inference compute" id=0 filter_id="" '
        f'library=x compute=0.0 name={name} description="{description}" libdirs=ollama driver=0.0 '
        f'pci_id=0000:07:00.0 type={sort} total="{total}" available="{total}"'
    )


CPU = found("cpu", "cpu", '""')
RADEON = found("Vulkan1", "AMD Radeon RX 7800 XT (RADV NAVI32)")
RENOIR = found("Vulkan0", "AMD Radeon Graphics (RADV RENOIR)", "iGPU")
ROCM = found("ROCm1", "AMD Radeon RX 7800 XT")


def spec_for(device, *lines, **values):
    report = EngineReport(gpus=gpus_in_log("\n".join(lines)))
    return on_ollama(device, GGUF, report, **values).spec(0)


def gpu_variables(spec):
    return {name: value for name, value in spec.environment.items() if name in GPU_VARIABLES}


def test_its_log_is_read_in_the_order_of_the_gpus_numbers():
    first, second = gpus_in_log(f"{RADEON}\n{RENOIR}")
    assert (first.listed_as, first.integrated, second.mem_bytes) == ("Vulkan0", True, 16 * GIB)


def test_a_log_that_does_not_say_differs_from_one_that_says_none():
    older = 'msg="inference compute" id=GPU-1 library=cuda name="NVIDIA GeForce RTX 3060" total="12.0 GiB"'
    assert [gpus_in_log(log) for log in (CPU, "", older)] == [(), None, None]


def test_vulkan_is_switched_on_and_kept_to_the_card():
    spec = spec_for(cpu_device(), RADEON, RENOIR)
    assert gpu_variables(spec) == {
        "OLLAMA_VULKAN": "1",
        "OLLAMA_IGPU_ENABLE": "1",
        "OLLAMA_LLM_LIBRARY": "vulkan",
        "GGML_VK_VISIBLE_DEVICES": "1",
    }
    assert ("num_gpu 33" in spec.config, set(spec.unset) & set(spec.environment)) == (True, set())


@pytest.mark.parametrize(
    ("host_os", "variable"), [("linux", "ROCR_VISIBLE_DEVICES"), ("windows", "HIP_VISIBLE_DEVICES")]
)
def test_rocm_is_preferred_and_is_not_hidden_by_cudas_variable(host_os, variable):
    spec = spec_for(cpu_device(host_os=host_os), ROCM, RADEON, RENOIR)
    assert gpu_variables(spec) == {"OLLAMA_VULKAN": "0", "OLLAMA_IGPU_ENABLE": "1", variable: "1"}


def test_metal_shares_the_ram_although_ollama_calls_it_discrete():
    report = EngineReport(gpus=gpus_in_log(found("Metal", "Apple M4", total="10.7 GiB")))
    setup = on_ollama(cpu_device(host_os="darwin"), GGUF, report)
    assert (setup.plan.device.accelerator, gpu_variables(setup.spec(0))) == ("metal_unified", {})


def test_a_profile_on_which_it_was_not_asked_may_use_either_back_end():
    assert gpu_variables(spec_for(bundled("strix-halo-128gb"))) == {
        "OLLAMA_VULKAN": "1",
        "OLLAMA_IGPU_ENABLE": "1",
    }


@pytest.mark.parametrize("name", ["apple-m4-16gb", "strix-halo-128gb"])
def test_a_cpu_plan_stays_on_the_cpu(name):
    assert "num_gpu 0" in spec_for(bundled(name), gpu_layers=0).config
    assert "num_gpu 0" in spec_for(bundled(name), CPU).config


def test_a_private_server_is_asked_for_each_back_end_and_stopped(tmp_path, monkeypatch):
    script = f"""#!{sys.executable} -IS
import os, sys, time
if sys.argv[1:] == ["serve"]:
    assert os.environ["OLLAMA_MODELS"].startswith(os.environ["HOME"])
    assert "GGML_VK_VISIBLE_DEVICES" not in os.environ
    print({RADEON!r} if os.environ["OLLAMA_VULKAN"] == "1" else {ROCM!r}, flush=True)
    time.sleep(600)
"""
    libraries = {"lib/ollama/rocm/libggml-hip.so": "", "lib/ollama/vulkan/libggml-vulkan.so": ""}
    program = write_tree(tmp_path, {"bin/ollama": script, **libraries}) / "bin/ollama"
    program.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_OLLAMA", str(program))
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
    report = inspect(read_host(LOCAL, cpu_device()).installations["ollama"], device=cpu_device())
    assert [gpu.listed_as for gpu in report.gpus] == ["ROCm1", "Vulkan1"]
