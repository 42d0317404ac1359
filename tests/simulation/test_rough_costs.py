"""Speeds before any calibration. The published figures here were in the fit: these tests guard, not score."""

import msgspec
import pytest
from msgspec.structs import replace

from benchmarks.published.rows import own_rows
from benchmarks.published.setups import device_of, model_of
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.speeds import Calibration, Speeds
from edge_tuner.schema.units import GIB
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.rough.ranges import rough_spread
from edge_tuner.simulation.rough.work import stage_work
from edge_tuner.storage.calibrations import hardware_of, read_calibration
from edge_tuner.storage.chips import in_power_mode, processor_of
from edge_tuner.storage.devices import find_device, read_device
from edge_tuner.storage.files.document import to_yaml
from tests.support.builders import GGUF, SPEECH, cpu_device, gpu_device, jetson, plan_for
from tests.support.gguf_models import QWEN3_30B_A3B, gguf_setup, moe_30b

MODEL = moe_30b()


def bundled(name):
    return read_device(find_device(name))


def gguf(name, quantization, file_bytes):
    return model_of(own_rows()[0]._replace(model=name, quantization=quantization, file_bytes=file_bytes))


LLAMA_1B = gguf("Llama-3.2-1B", "Q4_K_M", 808_452_096)


def cost_on(device, model, **values):
    return simulated_engines(gguf_setup(device, model, engines=1, **values).plan)[0].cost


def tokens_per_s(device, model, context_tokens=64, **values):
    cost = cost_on(device, model, **values)
    return 1 / (cost.time_s(1) + cost.sequence_s + context_tokens * cost.decode_pair_s)


@pytest.mark.parametrize(("mode", "published"), [("7W", 12), ("15W", 32), ("25W", 47), ("MAXN", 52)])
def test_an_orin_nano_has_its_published_speed_in_each_mode(mode, published):
    device = in_power_mode(bundled("orin-nano"), mode)
    assert tokens_per_s(device, LLAMA_1B, 2176) == pytest.approx(published, rel=0.12)


def test_the_five_boards_of_the_jetson_class_differ():
    names = "orin-nano", "orin-nx", "agx-orin", "agx-thor", "dgx-spark"
    costs = [cost_on(bundled(name), GGUF) for name in names]
    nano, nx, agx, thor, spark = (1 / cost.time_s(1) for cost in costs)
    assert 1.1 < nx / nano < 1.35  # Jetson AI Lab has 22 and 18 tokens a second for one model
    assert max(nano, nx) * 1.6 < agx < min(thor, spark) / 1.2
    assert len({cost.time_s(512) for cost in costs}) == 5


def test_a_model_with_experts_has_its_published_speed():
    model = gguf("gpt-oss-120b", "MXFP4", 63_372_242_452)
    assert tokens_per_s(bundled("dgx-spark"), model) == pytest.approx(58.7, rel=0.15)


def test_eight_bits_decode_slower_than_four_and_prefill_as_fast():
    mac = bundled("apple-m2")
    four = gguf("Llama-2-7B", "Q4_0", 3_822_520_893)
    eight = gguf("Llama-2-7B", "Q8_0", 7_161_000_000)
    assert 1.6 < tokens_per_s(mac, four) / tokens_per_s(mac, eight) < 1.9
    assert cost_on(mac, eight).time_s(512) == pytest.approx(cost_on(mac, four).time_s(512), rel=0.05)


def test_one_token_reads_its_own_experts_and_no_embeddings():
    plan = gguf_setup(cpu_device(), MODEL).plan
    work = stage_work(plan, plan.first_stage, 0)
    all_read = MODEL.file_bytes - QWEN3_30B_A3B.bytes_of("token_embd")
    assert work.read_bytes(1) == pytest.approx(all_read - QWEN3_30B_A3B.bytes_of("_exps") * 120 / 128)
    assert work.read_bytes(512) == pytest.approx(all_read)


def test_tied_embeddings_are_read_as_the_head():
    plan = gguf_setup(cpu_device(), LLAMA_1B).plan
    assert stage_work(plan, plan.first_stage, 0).read_bytes(1) == LLAMA_1B.file_bytes


def test_experts_in_ram_are_slower_than_none_and_faster_than_whole_layers():
    small = gpu_device(8 * GIB)
    whole_layers = tokens_per_s(small, MODEL, cpu_expert_layers=0)
    assert tokens_per_s(gpu_device(48 * GIB), MODEL) > tokens_per_s(small, MODEL) > whole_layers


@pytest.mark.parametrize("name", ["nvidia-laptop-8gb", "agx-orin", "apple-m4-pro"])
def test_layers_on_the_cpu_cost_time(name):
    assert tokens_per_s(bundled(name), GGUF, gpu_layers=16) < 0.8 * tokens_per_s(bundled(name), GGUF)


def test_a_smaller_cache_is_read_sooner():
    device = bundled("agx-thor")
    model = gguf("Llama-2-7B", "Q4_0", 3_822_520_893)
    assert cost_on(device, model, kv_dtype="q8_0").decode_pair_s < 0.8 * cost_on(device, model).decode_pair_s


@pytest.mark.parametrize(
    ("device", "chip"),
    [
        (
            jetson(7.4 * GIB, name="NVIDIA Jetson Orin NX Engineering Reference Developer Kit"),
            "Jetson Orin NX 8GB",
        ),
        (jetson(15.3 * GIB, name="NVIDIA Orin Nano Developer Kit"), "Jetson Orin NX 16GB"),
        (replace(bundled("orin-nano"), name="Kitchen"), "Jetson Orin Nano 8GB"),
        (cpu_device(name="Raspberry Pi 5 Model B Rev 1.0", arch="aarch64"), "Raspberry Pi 5"),
        (cpu_device(14, cpu_model="Apple M3 Max"), "Apple M3 Max 14-core"),
        (cpu_device(16, cpu_model="Apple M3 Max"), "Apple M3 Max"),
        (cpu_device(name="Thorin's flooring"), None),
    ],
)
def test_a_probed_or_renamed_device_is_recognised(device, chip):
    assert getattr(processor_of(device), "name", None) == chip


def test_stated_figures_win_and_leave_a_calibrations_hardware_the_same():
    device = bundled("orin-nano")
    slower = replace(device, ram_bandwidth_gb_s=30, power_mode="15W")
    assert tokens_per_s(slower, LLAMA_1B) < 30e9 / LLAMA_1B.file_bytes
    assert hardware_of(slower) == hardware_of(device)


def test_the_range_widens_with_what_is_not_known():
    fitted = device_of(own_rows()[0])
    unknown = cpu_device(ram_bandwidth_gb_s=0)
    devices = fitted, replace(unknown, ram_measured_gb_s=30), unknown
    spreads = [rough_spread(gguf_setup(device, LLAMA_1B).plan).decoding for device in devices]
    assert 1 < spreads[0] < spreads[1] < spreads[2]
    assert rough_spread(gguf_setup(replace(fitted, power_mode="MINE"), LLAMA_1B).plan).decoding > spreads[0]


@pytest.mark.parametrize("model", ["whisper-base", "piper-en_US-lessac-medium", SPEECH])
def test_speech_follows_the_power_mode(model):
    slow, fast = (
        simulated_engines(plan_for(in_power_mode(bundled("orin-nano"), mode), model, engines=1))[0].cost
        for mode in ("7W", "MAXN")
    )
    assert slow.time_s(1) > 1.5 * fast.time_s(1)


def test_an_older_calibration_of_two_stages_keeps_its_speeds(tmp_path):
    plan = plan_for(cpu_device(), SPEECH, engines=1)
    stored = msgspec.to_builtins(
        Calibration(
            made="2026-01-01",
            engine="omni",
            model=plan.model.name,
            error=0.1,
            start_s=1,
            took_s=1,
            speeds=Speeds(speech_factor=2),
            device=plan.device,
        )
    )
    del stored["speeds"]["scales_class_costs"]
    path = tmp_path / "older.yaml"
    path.write_text(to_yaml(stored))
    (engine,) = simulated_engines(plan, speeds=read_calibration(path).speeds)
    talker = plan.model.stages[0]
    read_s = talker.loaded_bytes(plan.first_stage.dtype) / 80e9
    arithmetic_s = 2 * talker.float_parameters / (300e9 * len(plan.first_stage.cpus))
    assert engine.stages[0].cost.time_s(1) == pytest.approx(2 * (0.002 + read_s + arithmetic_s))


def test_a_cpu_slows_down_after_a_long_prompt_as_published():
    (row,) = (row for row in own_rows() if row.device == "Snapdragon 8cx Gen 3" and row.context_tokens)
    short, long = (tokens_per_s(device_of(row), model_of(row), tokens, max_cpus=8) for tokens in (64, 4160))
    assert long / short == pytest.approx(23.35 / 38.81, rel=0.2)


@pytest.mark.parametrize(
    ("model", "published"),
    [(gguf("gemma-3-1b", "Q4_0", 720_000_000), 28.3), (gguf("Qwen3.5-0.8B", "Q4_K_M", 521_551_216), 12.07)],
)
def test_a_recurrent_state_makes_a_smaller_model_the_slower_one_on_a_cpu(model, published):
    assert 1 / 1.5 < tokens_per_s(bundled("rk3588-16gb"), model, max_cpus=4) / published < 1.5


def test_a_build_without_the_cpus_vector_instructions_attends_more_slowly():
    device = cpu_device(core_gflops=0, cpu_flags=("sse2", "avx2"))
    reports = (EngineReport(vector_instructions=built) for built in (("SSE3",), ("SSE3", "AVX2"), None))
    plain, tuned, unknown = (
        simulated_engines(plan_for(device, LLAMA_1B, report=report, engines=1))[0].cost for report in reports
    )
    assert plain.decode_pair_s > 10 * tuned.decode_pair_s
    assert unknown == tuned
