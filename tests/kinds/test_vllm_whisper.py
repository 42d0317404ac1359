"""Whisper on vLLM: which model it loads, its cache and steps, and when it is chosen."""

import dataclasses

import pytest
import yaml
from msgspec.structs import replace

from edge_tuner.app.project.relevance import why_unused
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.app.project.verdict import verdict
from edge_tuner.engines.log import EngineFailure, EngineLog
from edge_tuner.kinds.table import KINDS, kinds_serving
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.resolve import resolve_model
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.device import SimulatedDevice
from tests.support.builders import cpu_device, gpu_device, jetson, setup_for
from tests.support.speech_models import write_whisper

VLLM = KINDS["vllm"]
TINY = "whisper-tiny"
CPU = cpu_device(supports_bf16=False, host_os="linux")


def on_vllm(device=CPU, model=TINY, **values):
    setup = setup_for(device, model, **values)
    return set_up(replace(setup.project, engine="vllm"), setup.host, setup.resolved)


def test_a_bundled_model_is_loaded_from_its_original():
    setup = on_vllm()
    assert "serve openai/whisper-tiny " in setup.native_file(0)
    assert not setup.plan.warnings
    assert setup.download_bytes == pytest.approx(151e6, rel=0.01)  # Only the converted one is here.
    downloaded = dataclasses.replace(setup, resolved=setup.resolved.with_weights_of(setup.plan.model))
    assert downloaded.download_bytes == 0


def test_a_folder_is_served_in_transformers_format_alone(tmp_path):
    write_whisper(tmp_path)
    model = resolve_model(str(tmp_path))
    assert on_vllm(model=model).plan.model == model
    assert VLLM.as_loaded(KINDS["faster-whisper"].as_loaded(model)) == model
    assert not VLLM.serves(replace(model, weights_format="ctranslate2"))


def test_the_cache_holds_each_users_text_and_audio():
    """Real vLLM reported 924 tokens for these settings."""
    (engine,) = on_vllm().plan.engines
    assert (engine.stages[0].kv_cache_memory_bytes, engine.kv_tokens) == (33 * 1.5 * MIB, 924)
    stage = on_vllm(gpu_device(24 * GIB), max_num_seqs=3).plan.first_stage
    assert stage.kv_cache_memory_bytes == (3 * (28 + 94) + 1) * 16 * 2 * 4 * 384 * 2


@pytest.mark.parametrize(
    ("users", "asked", "budget"), [(1, 0, 1500), (2, 64, 1500), (4, 4096, 3000), (2, 8192, 3000)]
)
def test_a_step_holds_whole_clips(users, asked, budget):
    setup = on_vllm(max_num_seqs=users, max_num_batched_tokens=asked, max_model_len_stage0=128)
    settings = yaml.safe_load(setup.native_file(0))
    assert (settings["max-num-batched-tokens"], settings["max-model-len"]) == (budget, 448)
    assert setup.plan.engines[0].kv_tokens >= 448  # or vLLM refuses to start


@pytest.mark.parametrize("device", [jetson(8 * GIB), gpu_device(8 * GIB)])
def test_a_gpu_plan_says_that_its_runtime_is_assumed(device):
    setup = on_vllm(device)
    assert (setup.plan.runtime_basis, setup.plan.first_stage.dtype) == ("assumed", "bfloat16")
    assert verdict(setup).text.startswith("Probably fits")


def test_faster_whisper_is_the_automatic_choice_unless_the_image_is_vllms():
    model = resolve_model(TINY)
    assert [kind.name for kind in kinds_serving(model)] == ["faster-whisper", "vllm"]
    host, resolved = read_host(LOCAL, CPU), ResolvedProject(jetson(8 * GIB), model, False)
    assert set_up(Project(), host, resolved).kind.name == "faster-whisper"
    assert set_up(Project(image="vllm/vllm-openai"), host, resolved).kind is VLLM


@pytest.mark.parametrize(
    "line",
    [
        "ImportError: Please install vllm[audio] for audio support",
        "Failed to load audio via soundfile: ModuleNotFoundError(\"No module named 'soundfile'\")",
    ],
)
def test_a_vllm_that_cannot_read_audio_gets_the_fix(line):
    log = EngineLog(VLLM.log)
    log.add(f"(APIServer pid=1) ERROR 01-01 00:00:00 [audio.py:497] {line}")
    assert "uv pip install 'vllm[audio]'" in log.explained(EngineFailure("Its first request failed.")).text


def simulated_ends_s(token_counts, what_if=None, **values):
    device = SimulatedDevice(simulated_engines(on_vllm(**values).plan, what_if), jump=True)
    ends_s = dict.fromkeys(Job(1, tokens) for tokens in token_counts)
    for job in ends_s:
        device.add(0, job, 0)
    while None in ends_s.values():
        now = device.wake_s
        ends_s |= {job: now for job in device.advance(now) if job.finished}
    return list(ends_s.values())


def test_a_simulated_clip_pays_for_the_encoder_and_shares_its_decoding():
    (one_token_s,), (ten_tokens_s,), (long_s,) = (simulated_ends_s([tokens]) for tokens in (1, 10, 400))
    assert one_token_s > ten_tokens_s / 3
    assert max(simulated_ends_s([1, 1])) == pytest.approx(2 * one_token_s)
    assert max(simulated_ends_s([400, 400])) < 1.5 * long_s
    assert max(simulated_ends_s([400, 400], max_num_seqs=1)) == pytest.approx(2 * long_s)


def test_a_what_if_does_not_skip_the_encoder():
    assert simulated_ends_s([10], WhatIf(scheduler="arbitrated")) == simulated_ends_s([10])
    assert "no prompts" in why_unused(on_vllm(), "scheduler")
