"""Learns an engine's own memory from a real run, for later plans."""

from msgspec.structs import replace

from edge_tuner.app.project.models.learned_memory import measurement_key
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.plan import Learned, Plan
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.sizing.inputs import runtime_key
from edge_tuner.storage.learned import changing_measurements


def learn_from(run: RunInfo) -> bool:
    """Stores what a run shows of its engine's own memory. Returns False if it shows nothing."""
    plan = run.plan
    summary = run.summary
    if run.simulated or not (plan and summary and summary.peak_memory_bytes and summary.requests.completed):
        return False
    predicted = plan.engines[0].footprint
    measured_bytes = summary.peak_memory_bytes // len(plan.engines)
    runtime_bytes = measured_bytes - predicted.weights_bytes - predicted.kv_bytes
    runtime_bytes += _unfilled_checkpoint_bytes(plan, measured_bytes, summary.longest_input_tokens)
    if runtime_bytes <= 0 or _has_other_memory(plan):
        return False

    key = measurement_key(plan.device, run.engine, run.engine_version, plan.image, plan.model)
    settings_key = runtime_key(plan.first_stage)
    idle_bytes = runtime_bytes - _filled_step_bytes(plan, summary.longest_input_tokens)
    with changing_measurements() as measurements:
        by_settings = measurements.setdefault(key, {})
        earlier = by_settings.get(settings_key)
        by_settings[settings_key] = Learned(
            idle_bytes=max(1, idle_bytes, earlier.idle_bytes if earlier else 0),
            measured_bytes=measured_bytes,
            predicted_bytes=predicted.total_bytes,
        )
    return True


def _has_other_memory(plan: Plan) -> bool:
    """Returns whether the peak includes memory that depends on settings which the stored key leaves out."""
    stage = plan.first_stage
    has_layers_on_cpu = stage.gpu_layers not in (None, plan.model.all_layers) or stage.cpu_expert_layers
    return bool(stage.prompt_cache_bytes or plan.extra_flags or has_layers_on_cpu)


def _unfilled_checkpoint_bytes(plan: Plan, measured_bytes: int, longest_prompt_tokens: int) -> int:
    """A run need not fill its checkpoints, so they are the first to explain a peak below the prediction."""
    predicted = plan.engines[0].footprint
    if predicted.host_bytes:  # the peak is that of a GPU's own memory, which holds no checkpoints
        return 0
    sizing = KINDS[plan.kind].sizing_for(plan.model)
    step_bytes = sizing.runtime(plan.device, plan.model, plan.first_stage).step_bytes
    expected_bytes = predicted.total_bytes - step_bytes + _filled_step_bytes(plan, longest_prompt_tokens)
    return min(plan.first_stage.checkpoint_bytes, max(0, expected_bytes - measured_bytes))


def _filled_step_bytes(plan: Plan, longest_prompt_tokens: int) -> int:
    """Returns the part of a step's memory that the run is sure to have used. Later plans add a whole step."""
    sizing = KINDS[plan.kind].sizing_for(plan.model)
    tokens = max(1, longest_prompt_tokens)
    filled = replace(plan.first_stage, max_num_batched_tokens=tokens, max_model_len=tokens)
    return min(
        sizing.runtime(plan.device, plan.model, stage).step_bytes for stage in (plan.first_stage, filled)
    )
