"""Which GPU a plan uses, and how llama.cpp's launch line names it."""

import json
import sys
from itertools import pairwise

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.models.learned_memory import measurement_key
from edge_tuner.app.project.setup import set_up_after_change
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.engines.inspection import inspect
from edge_tuner.hardware.probe import probe
from edge_tuner.kinds.llamacpp.inspection import listed_gpus
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.planning.gpu_warnings import planned_gpu_problem
from edge_tuner.planning.gpus import why_no_choice_of_backend
from edge_tuner.schema.plan.device import Accelerator, Gpu, Reading
from edge_tuner.schema.plan.plan import Override
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.schema.project.project import Tuning
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.session.runs.sampler import pool_used_bytes
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.sizing.pool import missing_now
from edge_tuner.storage.calibrations import hardware_of
from tests.support.builders import GGUF, SPEECH, TEXT, cpu_device, gpu_device, jetson, setup_for, write_gguf
from tests.support.gpus import amd_card, bundled, device_list, intel_card, linux_machine, listing
from tests.support.processes import cli, cli_json

NEW_DEVICES = ("apple-m2-16gb", "apple-m4-16gb", "apple-m4-pro-24gb", "strix-halo-128gb")
BLAS = "BLAS: Accelerate (0 MiB, 0 MiB free)"
UHD = "Vulkan0: Intel(R) UHD Graphics 770 (32768 MiB, 31000 MiB free)"
RTX = "NVIDIA GeForce RTX 4060 Laptop GPU (8188 MiB, 7400 MiB free)"
RADEON = "AMD Radeon RX 7600 (RADV NAVI33) (8176 MiB, 7900 MiB free)"
LLVMPIPE = "Vulkan0: llvmpipe (LLVM 15.0.6, 256 bits) (2048 MiB, 2048 MiB free)"


def llamacpp(device, *entries, model=GGUF, **values):
    return setup_for(device, model, listing(*entries) if entries else None, **values)


def named_device(setup, engine=0):
    return dict(pairwise(setup.spec(engine).arguments)).get("--device")


def warned(setup, words):
    return any(words in warning for warning in setup.plan.warnings)


def test_only_this_machines_real_gpus_are_read_from_the_list():
    banner = "ggml_vulkan: Found 1 Vulkan devices:\nVulkan7: An older build's banner | uma: 0\n"
    others = (BLAS, LLVMPIPE, "RPC0: 127.0.0.1:50052 (18186 MiB, 18185 MiB free)", "(none)")
    (gpu,) = listed_gpus(banner + device_list(*others, f"Vulkan1: {RADEON}"))
    assert (gpu.listed_as, gpu.name) == ("Vulkan1", "AMD Radeon RX 7600 (RADV NAVI33)")
    assert (gpu.mem_bytes, gpu.free_bytes) == (8176 * MIB, 7900 * MIB)


@pytest.mark.parametrize("free_mib", [0, 17592186044000])
def test_a_full_gpu_is_not_taken_for_one_whose_free_memory_is_unknown(free_mib):
    assert not llamacpp(
        cpu_device(), f"Vulkan0: AMD Radeon RX 7600 (8176 MiB, {free_mib} MiB free)"
    ).plan.fits


@pytest.mark.parametrize("name", NEW_DEVICES)
def test_a_bundled_profiles_export_uses_the_gpu_with_whatever_build_is_there(name, tmp_path):
    script = tmp_path / "start.sh"
    cli("export", "--device", name, "--model", write_gguf(tmp_path / "m.gguf"), "-o", script)
    assert ("--n-gpu-layers 3" in script.read_text(), "--device" in script.read_text()) == (True, False)
    assert bundled(name).hardware_class == ("x86_cpu" if "strix" in name else "arm64_cpu")


@pytest.mark.parametrize("name", ["MTL0", "Metal"])
def test_a_mac_takes_the_engines_name_and_limit(name):
    setup = llamacpp(bundled("apple-m4-16gb"), BLAS, f"{name}: Apple M4 (10922 MiB, 10922 MiB free)")
    assert (named_device(setup), setup.plan.device.gpu_mem_bytes) == (name, 10922 * MIB)
    assert (setup.plan.pool.total_bytes, setup.plan.first_stage.gpu_layers) == (16 * GIB, 33)
    assert (
        Override("GPU back end", "none", "Metal", "It computes on the Apple M4.")
        in setup.plan.engines[0].overrides
    )


def test_a_model_over_the_wired_limit_keeps_some_layers_on_the_cpu():
    large = replace(GGUF, file_bytes=13 * GIB, stages=(Weights(fixed_bytes=13 * GIB),))
    mac = replace(bundled("apple-m4-pro-24gb"), gpu_mem_bytes=12 * GIB)
    plan = llamacpp(mac, model=large).plan
    assert (plan.fits, 0 < plan.first_stage.gpu_layers < 33) == (True, True)
    assert llamacpp(bundled("apple-m4-pro-24gb"), model=large).plan.first_stage.gpu_layers == 33


@pytest.mark.parametrize(
    ("entry", "accelerator"),
    [
        (f"Vulkan0: {RADEON}", "vulkan_discrete"),
        ("ROCm0: AMD Radeon RX 6700 XT (12272 MiB, 12248 MiB free)", "rocm_discrete"),
        ("SYCL0: Intel(R) Arc(TM) A770 Graphics (15473 MiB, 15473 MiB free)", "sycl_discrete"),
        ("Vulkan0: AMD Radeon 780M Graphics (RADV PHOENIX) (16896 MiB, 16000 MiB free)", "vulkan_unified"),
    ],
)
def test_a_gpu_that_only_the_engine_finds_is_used(entry, accelerator):
    setup = llamacpp(cpu_device(), entry)
    assert (setup.plan.device.accelerator, setup.hardware_class) == (accelerator, "x86_cpu")
    assert (named_device(setup), setup.plan.first_stage.gpu_layers) == (entry.partition(":")[0], 33)


def test_an_nvidia_laptops_vulkan_build_gets_the_card_and_keeps_its_class():
    setup = llamacpp(bundled("nvidia-laptop-8gb"), UHD, f"Vulkan1: {RTX}")
    assert (named_device(setup), setup.hardware_class, setup.spec(0).environment) == (
        "Vulkan1",
        "cuda_discrete",
        {},
    )
    assert (setup.plan.pool.total_bytes, setup.plan.warnings) == (8188 * MIB, ())


def test_cuda_is_preferred_unless_another_back_end_is_chosen():
    entries = (f"CUDA0: {RTX}", UHD, f"Vulkan1: {RTX}")
    assert named_device(llamacpp(bundled("nvidia-laptop-8gb"), *entries)) == "CUDA0"
    assert named_device(llamacpp(bundled("nvidia-laptop-8gb"), *entries, gpu_backend="vulkan")) == "Vulkan1"


def test_a_jetson_keeps_its_memory_whatever_the_engine_says():
    device = jetson(8 * GIB)
    planned = llamacpp(device, "CUDA0: Orin (7619 MiB, 2000 MiB free)").plan.device
    assert (planned.accelerator, planned.gpu_mem_bytes) == ("cuda_unified", 8 * GIB)


def test_several_nvidia_gpus_keep_their_numbers_through_either_back_end():
    gpus = (
        Gpu(index=0, name="NVIDIA A", mem_bytes=16 * GIB),
        Gpu(index=1, name="NVIDIA B", mem_bytes=16 * GIB),
    )
    device = gpu_device(16 * GIB, gpus=gpus)
    size = "(16000 MiB, 16000 MiB free)"
    cuda = llamacpp(device, f"CUDA0: NVIDIA A {size}", f"CUDA1: NVIDIA B {size}", gpus=(1,))
    vulkan = llamacpp(device, f"Vulkan0: NVIDIA B {size}", f"Vulkan1: NVIDIA A {size}", gpus=(1,))
    assert (named_device(cuda), cuda.spec(0).environment["CUDA_VISIBLE_DEVICES"]) == ("CUDA0", "1")
    assert (named_device(vulkan), vulkan.spec(0).environment) == ("Vulkan0", {})


def test_engines_are_spread_over_the_listed_cards_and_not_the_integrated_gpu():
    setup = llamacpp(cpu_device(), UHD, f"Vulkan1: {RADEON}", f"Vulkan2: {RADEON}", engines=2, gpus=(0, 1))
    assert [named_device(setup, engine) for engine in (0, 1)] == ["Vulkan1", "Vulkan2"]


def test_the_probe_tells_gpus_apart_that_rocm_gives_one_name(tmp_path):
    card = amd_card(1, vram=32 * GIB, used=3 * GIB, apu=False, gfx=120001)
    device = probe(linux_machine(tmp_path, amd_card(gfx=100306), card))
    entries = [
        f"ROCm{n}: AMD Radeon Graphics ({mib} MiB, {mib} MiB free)" for n, mib in enumerate((16384, 32624))
    ]
    setup = llamacpp(device, *entries)
    assert (named_device(setup), setup.plan.device.accelerator) == ("ROCm1", "rocm_discrete")
    assert setup.plan.device.gpu_free_bytes == 29 * GIB  # today's, and not that of the kept list


def test_a_strix_halo_with_a_vague_name_takes_its_raised_limit_from_the_engine():
    setup = llamacpp(bundled("strix-halo-128gb"), "ROCm0: AMD Radeon Graphics (126976 MiB, 120000 MiB free)")
    assert (setup.plan.device.accelerator, setup.plan.device.gpu_mem_bytes) == ("rocm_unified", 124 * GIB)


def test_memory_that_the_firmware_sets_aside_is_not_mixed_with_the_ram(tmp_path):
    device = probe(linux_machine(tmp_path, amd_card(vram=96 * GIB, gfx=110501)))
    setup = llamacpp(device, "Vulkan0: AMD Radeon Graphics (RADV GFX1151) (114227 MiB, 114000 MiB free)")
    assert (named_device(setup), setup.plan.pool.total_bytes) == ("Vulkan0", 96 * GIB)


@pytest.mark.parametrize("name", ["apple-m4-16gb", "strix-halo-128gb", "nvidia-laptop-8gb"])
def test_a_build_without_the_back_end_is_planned_for_the_cpu_and_says_how_to_get_one(name):
    setup = llamacpp(bundled(name), BLAS, LLVMPIPE)
    assert (named_device(setup), setup.plan.first_stage.gpu_layers) == ("none", None)
    assert warned(setup, "edge-tuner setup")


def test_a_small_integrated_gpu_is_used_only_when_it_is_asked_for(tmp_path):
    device = probe(linux_machine(tmp_path, intel_card("4680")))
    assert (named_device(llamacpp(device, UHD)), warned(llamacpp(device, UHD), "GPU back end")) == (
        "none",
        True,
    )
    assert (named_device(llamacpp(device)), llamacpp(device).plan.warnings) == ("none", ())
    for entries in ((UHD,), ()):
        chosen = llamacpp(device, *entries, gpu_backend="vulkan")
        assert (named_device(chosen), chosen.plan.device.accelerator) == ("Vulkan0", "vulkan_unified")


def test_a_chosen_back_end_is_named_for_a_profile_and_a_doubtful_number_is_admitted():
    strix = llamacpp(bundled("strix-halo-128gb"), gpu_backend="rocm")
    laptop = llamacpp(bundled("nvidia-laptop-8gb"), gpu_backend="vulkan")
    assert (named_device(strix), warned(strix, "assumed to be")) == ("ROCm0", False)
    assert (named_device(laptop), warned(laptop, "assumed to be its Vulkan0")) == ("Vulkan0", True)


def test_a_back_end_that_the_device_lacks_is_said_and_is_reset_on_a_change_of_device():
    setup = llamacpp(bundled("apple-m4-16gb"), gpu_backend="rocm")
    assert (named_device(setup), warned(setup, "cannot use ROCm")) == ("none", True)
    changed = set_up_after_change(setup.project, setup.host, ResolvedProject(None, GGUF, True))
    assert changed.plan.device.has_gpu


def test_no_gpu_layers_keep_it_on_the_cpu_without_a_warning():
    setup = llamacpp(bundled("strix-halo-128gb"), gpu_layers=0)
    assert (named_device(setup), setup.plan.warnings) == ("none", ())


@pytest.mark.parametrize("model", [TEXT, SPEECH])
@pytest.mark.parametrize("name", NEW_DEVICES)
def test_vllm_plans_such_a_device_as_its_cpu_and_says_so(name, model):
    setup = setup_for(bundled(name), model)
    assert setup.plan.engines == setup_for(bundled(name).without_gpu(), model).plan.engines
    assert warned(setup, "so it is planned for the CPU")


def test_a_deployments_target_must_list_the_planned_gpu():
    integrated = Accelerator(kind="gpu", vendor="amd", usable=True, reason="It has a better one.")
    planned = llamacpp(cpu_device(accelerators=(integrated,)), f"Vulkan0: {RADEON}").plan.device

    def problem(*entries):
        return planned_gpu_problem(planned, KINDS["llamacpp"], listing(*entries))

    assert problem(f"Vulkan0: {RADEON}") == ""
    assert "cannot use one" in problem(BLAS)
    for other in (UHD, "Vulkan0: AMD Radeon 780M (9000 MiB, 9000 MiB free)", f"ROCm0: {RADEON}"):
        assert "Export it again" in problem(other, f"Vulkan1: {RADEON}")


def test_memory_that_cannot_be_read_is_not_reported_and_so_not_learned():
    before = Reading(ram_available_bytes=900, gpu_used_bytes=10)
    now = Reading(ram_available_bytes=400, gpu_used_bytes=80)
    for setup in (llamacpp(bundled("apple-m4-16gb")), llamacpp(cpu_device(), f"Vulkan0: {RADEON}")):
        assert pool_used_bytes(setup.plan, before, now, [100]) is None


def test_what_was_learned_before_the_gpu_was_known_applies_to_the_cpu_alone(tmp_path):
    def keys(device, **values):
        planned = llamacpp(device, **values).plan.device
        return measurement_key(planned, "llamacpp", "9222", "", GGUF), hardware_of(planned)

    earlier = keys(probe(linux_machine(tmp_path)))
    device = probe(linux_machine(tmp_path, amd_card()))
    assert keys(device, gpu_layers=0) == earlier
    assert set(keys(device)).isdisjoint(earlier)


def test_the_simulator_computes_on_the_gpu_and_a_larger_one_is_faster():
    def stage(name, **values):
        return simulated_engines(llamacpp(bundled(name), **values).plan)[0].stages[0]

    steps_s = [stage(name).cost.step_s[0] for name in ("apple-m4-pro-24gb", "apple-m4-16gb")]
    assert steps_s[0] < steps_s[1] < stage("apple-m4-16gb", gpu_layers=0).cost.step_s[0]
    assert stage("apple-m4-16gb").cpus == ()


@pytest.fixture
def installed_list(tmp_path, monkeypatch):
    """Installs a llama-server that prints the returned file as its list of devices."""
    program = tmp_path / "llama-server"
    devices = tmp_path / "devices.txt"
    devices.write_text(device_list(UHD, f"Vulkan1: {RADEON}"))
    program.write_text(
        f"#!{sys.executable} -IS\nimport sys\n"
        f"print(open({str(devices)!r}).read() if '--list-devices' in sys.argv else 'version: 9222')\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(program))
    return devices


def test_the_first_export_asks_the_installed_engine_and_doctor_shows_its_list(installed_list, tmp_path):
    cli("export", "--model", write_gguf(tmp_path / "m.gguf"), "-o", tmp_path / "start.sh")
    assert "--device Vulkan1" in (tmp_path / "start.sh").read_text()
    assert "Vulkan1: AMD Radeon RX 7600" in json.dumps(cli_json("doctor"))


def test_a_kept_list_is_dropped_once_the_gpus_change(installed_list, monkeypatch):
    mac = bundled("apple-m4-16gb")
    installation = read_host(LOCAL, mac).installations["llamacpp"]
    inspect(installation, device=mac)
    assert installation.key in read_host(LOCAL, replace(mac, ram_available_bytes=GIB)).reports
    assert not read_host(LOCAL, replace(mac, gpu_mem_bytes=14 * GIB)).reports
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "1")
    assert not read_host(LOCAL, mac).reports


@pytest.mark.parametrize(
    ("name", "entries", "has_choice"),
    [
        ("strix-halo-128gb", (), True),
        ("strix-halo-128gb", (f"Vulkan0: {RADEON}",), False),
        ("raspberry-pi-5-8gb", ("Vulkan0: V3D 7.1.10.2 (4096 MiB, 4096 MiB free)",), True),
        ("raspberry-pi-5-8gb", (), False),
        ("apple-m4-16gb", (), False),
        ("jetson-orin-nano-8gb", (), False),
    ],
)
def test_the_back_end_can_be_chosen_only_where_there_is_another(name, entries, has_choice):
    setup = llamacpp(bundled(name), *entries)
    reason = why_no_choice_of_backend(bundled(name), setup.kind, setup.inputs.report, Tuning())
    assert (reason == "") == has_choice


def test_a_start_is_checked_against_a_cards_free_memory_only_where_the_probe_reads_it(tmp_path):
    def probed(folder, *cards):
        return probe(linux_machine(tmp_path / folder, *cards))

    idle = probed("idle", amd_card(vram=8 * GIB, apu=False))
    busy = probed("busy", amd_card(vram=8 * GIB, used=7 * GIB, apu=False))
    plan = llamacpp(idle, f"Vulkan0: {RADEON}").plan
    assert (missing_now(plan, idle), missing_now(plan, busy) > 0) == (0, True)
    for unread in (probed("none"), probed("intel", intel_card("56A0", slot="0000:03:00.0"))):
        plan = llamacpp(
            unread, "Vulkan0: Intel(R) Arc(tm) A770 Graphics (DG2) (16288 MiB, 16000 MiB free)"
        ).plan
        assert missing_now(plan, unread) == 0
