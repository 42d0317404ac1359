"""Learns an engine's own memory from a real run, for later plans."""

from edge_tuner.planning.inputs import runtime_key
from edge_tuner.planning.memory import all_layers
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.plan import Learned
from edge_tuner.schema.records import RunInfo
from edge_tuner.storage.learned import read_measurements, write_measurements


def measured_on(device: DeviceProfile, kind: str, version: str, image: str, model: ModelProfile) -> str:
    return " | ".join(
        filter(
            None, (device.title, device.hardware_class, f"{kind} {version}".strip(), image, model.location)
        )
    )


def learn_from(run: RunInfo) -> bool:
    """Whether the run had anything to teach."""
    plan, summary = run.plan, run.summary
    if run.simulated or not (plan and summary and summary.peak_memory_bytes and summary.requests.completed):
        return False
    stage, predicted = plan.first_stage, plan.engines[0].footprint
    measured = summary.peak_memory_bytes // len(plan.engines)
    runtime = measured - predicted.weights_bytes - predicted.kv_bytes
    # With any of these, the rest is not the engine's own memory under the settings that it is kept by.
    mixed = (
        stage.prompt_cache_bytes or plan.extra_flags or stage.gpu_layers not in (None, all_layers(plan.model))
    )
    if runtime <= 0 or mixed:
        return False
    measurements = read_measurements()
    known = measurements.setdefault(
        measured_on(plan.device, run.engine, run.engine_version, plan.image, plan.model), {}
    )
    before = known.get(runtime_key(stage))
    known[runtime_key(stage)] = Learned(
        runtime_bytes=max(
            runtime, before.runtime_bytes if before else 0
        ),  # a light run must not undo a heavy one
        measured_bytes=measured,
        predicted_bytes=predicted.total_bytes,
    )
    write_measurements(measurements)
    return True
