"""Names what real runs have shown of an engine's own memory, which later plans look up."""

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile


def measurement_key(device: DeviceProfile, kind: str, version: str, image: str, model: ModelProfile) -> str:
    """Returns the key under which `memory.yaml` keeps what this engine took for this model on this device."""
    backend = "" if device.gpu_backend == "cuda" else device.gpu_backend  # the class implies only CUDA
    parts = (device.title, device.hardware_class, backend, f"{kind} {version}".strip(), image, model.location)
    return " | ".join(part for part in parts if part)
