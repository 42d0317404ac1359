import pytest
from msgspec.structs import replace

from edge_tuner.app.project.verdict import measured_message, verdict
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.run.records import Counts, RunInfo
from edge_tuner.schema.units import GIB
from edge_tuner.session.runs.sampler import pool_used_bytes
from edge_tuner.worker.learning import learn_from
from tests.support.builders import cpu_device, gpu_device, jetson, plan_for, setup_for
from tests.support.runs import summarize

DEVICE = jetson(16 * GIB)


def run_with(runtime_bytes, longest_prompt=2048, **fields):
    setup = setup_for(DEVICE, engines=2)
    footprint = setup.plan.engines[0].footprint
    peak = 2 * (footprint.weights_bytes + footprint.kv_bytes + runtime_bytes)
    summary = replace(
        summarize([], engines=2),
        requests=Counts(completed=1),
        longest_input_tokens=longest_prompt,
        peak_memory_bytes=peak,
    )
    run = RunInfo(
        version="",
        started="",
        state="finished",
        engine="vllm",
        task=setup.task,
        simulated=False,
        project=setup.project,
        plan=setup.plan,
        summary=summary,
    )
    return replace(run, **fields)


def runtime(device=DEVICE, **values):
    return plan_for(device, **values).engines[0].footprint.runtime_bytes


def test_a_measurement_replaces_the_assumed_runtime_for_like_settings_only():
    assert learn_from(run_with(GIB))
    assert runtime() == runtime(max_num_seqs=9, engines=3) == GIB
    others = (
        runtime(dtype="float32"),
        runtime(enforce_eager_stage0=True),
        runtime(max_num_batched_tokens=64),
        runtime(model="qwen3-0.6b"),
    )
    assert min(*others, runtime(replace(DEVICE, name="another"))) > 2 * GIB
    assert verdict(setup_for(DEVICE)).text.startswith("Fits")
    assert (
        measured_message(setup_for(DEVICE)) == "Last real run: 1.3 GiB an engine measured, 3.4 GiB predicted."
    )


def test_a_run_of_short_prompts_leaves_room_for_a_full_step():
    learn_from(run_with(GIB, longest_prompt=16))
    width = 3 * 1536 + 2 * 576  # SmolLM2's feed-forward and hidden sizes
    assert runtime() == GIB + (2048 - 16) * 2 * width * 2


def test_a_light_run_does_not_undo_a_heavy_one():
    for size in (GIB, 2 * GIB, GIB):
        learn_from(run_with(size))
    assert runtime() == 2 * GIB


@pytest.mark.parametrize(
    ("size", "fields"), [(-1, {}), (GIB, {"simulated": True}), (GIB, {"engine_version": "other"})]
)
def test_an_impossible_simulated_or_other_versions_figure_is_not_used(size, fields):
    unlearned = runtime()
    learn_from(run_with(size, **fields))
    assert runtime() == unlearned


def test_memory_is_measured_where_the_plan_puts_it():
    before, now = (
        Reading(ram_available_bytes=900, gpu_used_bytes=10),
        Reading(ram_available_bytes=400, gpu_used_bytes=80),
    )
    plans = (
        plan_for(cpu_device()),
        plan_for(DEVICE),
        replace(plan_for(cpu_device()), image="x"),
        plan_for(gpu_device(8 * GIB)),
    )
    assert [pool_used_bytes(plan, before, now, [1, 2]) for plan in plans] == [3, 500, 500, 70]
    assert pool_used_bytes(plans[-1], Reading(), now, [1, 2]) is None
