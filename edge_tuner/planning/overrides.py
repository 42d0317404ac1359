"""The overrides table, which sets each class value beside its fitted one, with the reason."""

from collections.abc import Iterator

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.gpu_backends import BACKENDS
from edge_tuner.schema.plan.plan import Basis, Override
from edge_tuner.schema.units import format_bytes, format_cpus
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import UNSET
from edge_tuner.sizing.sizing import Fitted, Sizing, Stages

_SOURCES: dict[Basis, str] = {
    "learned": "measured in a run on this device",
    "measured": "measured on another machine",
    "reported": "from public logs of other machines",
    "assumed": "an assumed figure",
}


def overrides(sizing: Sizing, base: ClassResult, fitted: Fitted, stages: Stages) -> tuple[Override, ...]:
    """Returns one engine's table. `stages` are its fitted stages, with their cores."""
    return (
        *sizing.cache_overrides(base, fitted),
        *_cores(sizing, base, stages),
        *_gpu(sizing.device),
        *_memory(sizing, base, stages),
        *sizing.setting_overrides(base, fitted, stages),
    )


def _cores(sizing: Sizing, base: ClassResult, stages: Stages) -> Iterator[Override]:
    for index, stage in enumerate(stages):
        if not stage.cpus:
            reason = "The device's profile lists no CPUs."
        elif sizing.device.host_os == "darwin":
            reason = "macOS lets no program choose cores, so only their number applies."
        elif index > 0 and stage.cpus == stages[0].cpus:
            reason = "There is no core left for it alone."
        elif sizing.device.has_gpu and len(stages) > 1:
            reason = "Its main thread, and the threads that it starts, are kept on these cores."
        elif index > 0:
            reason = f"No core is shared with the {sizing.model.stage_names[0]}."
        elif sizing.device.has_gpu:
            reason = "The engine's processes are kept on these cores."
        else:
            reason = "One thread on each physical core."
        class_cpus = format_cpus(base.stages[index].cpus) or "any"
        yield Override(
            sizing.stage_setting(index, "CPUs"), class_cpus, format_cpus(stage.cpus) or "any", reason
        )


def _gpu(device: DeviceProfile) -> Iterator[Override]:
    """The class rules know a GPU only through CUDA."""
    if device.has_gpu and device.gpu_backend != "cuda":
        reason = f"It computes on the {device.gpu_name or 'GPU'}."
        class_value = BACKENDS["cuda"].label if device.cuda else "none"
        yield Override("GPU back end", class_value, BACKENDS[device.gpu_backend].label, reason)


def _memory(sizing: Sizing, base: ClassResult, stages: Stages) -> Iterator[Override]:
    used = sizing.footprint(stages)
    where = ", and only those on the GPU." if stages[0].gpu_layers and used.host_bytes else "."
    reason = sizing.how_weights_load(stages[0]) + where
    yield Override("Weights", format_bytes(sizing.model.file_bytes), format_bytes(used.weights_bytes), reason)
    reason = f"The engine's own memory; {_SOURCES[sizing.runtime_basis(stages[0])]}."
    yield Override("Runtime", format_bytes(base.activation_bytes), format_bytes(used.runtime_bytes), reason)
    if used.host_bytes:
        yield Override("Host RAM", UNSET, format_bytes(used.host_bytes), "Needed beside the GPU's memory.")
