"""Which engines or services compute on each GPU of a device, for the map of its cores."""

from typing import NamedTuple

from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import EnginePlan, Plan


class GpuUse(NamedTuple):
    """One GPU, and what a plan puts on it."""

    title: str  # "GPU", with its number where there are several
    name: str
    users: tuple[int, ...] = ()  # the places of the engines, or of the services, that compute on it
    load: str = ""  # in a few words


def gpus_of(device: DeviceProfile) -> list[GpuUse]:
    """Returns the device's GPUs, with no word on their use."""
    return [GpuUse(f"GPU {gpu.index}" if device.gpus else "GPU", gpu.name) for gpu in device.every_gpu]


def gpu_uses(whole: AnySetup) -> list[GpuUse]:
    """Returns every GPU of the device, also one that the plan leaves unused."""
    device = next(iter(whole.services.values())).whole_device
    uses = []
    for gpu, unused in zip(device.every_gpu, gpus_of(device), strict=True):
        if isinstance(whole, ServicesSetup):
            loads = {
                place: name
                for place, (name, setup) in enumerate(whole.services.items())
                if not setup.attached and _engines_on(setup.plan, gpu.index)
            }
        else:
            engines = _engines_on(whole.plan, gpu.index)
            loads = {engine.index: _layers_on_gpu(whole.plan, engine) for engine in engines}
        load = ", ".join(dict.fromkeys(loads.values())) or "unused"
        uses.append(unused._replace(users=tuple(loads), load=load))
    return uses


def _engines_on(plan: Plan, gpu_index: int) -> list[EnginePlan]:
    if not plan.device.has_gpu:
        return []
    return [
        engine
        for engine in plan.engines
        if engine.gpu in (None, gpu_index) and engine.stages[0].gpu_layers != 0
    ]


def _layers_on_gpu(plan: Plan, engine: EnginePlan) -> str:
    layers = engine.stages[0].gpu_layers
    if layers is None or layers >= plan.model.all_layers:
        return "all layers"
    return f"{layers} of {plan.model.all_layers} layers"
