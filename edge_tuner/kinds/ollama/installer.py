"""Ollama as conda-forge builds it. Unlike its makers' installer, this adds no service and needs no root."""

from edge_tuner.kinds.conda_route import CondaRoute
from edge_tuner.kinds.ollama.images import TESTED_VERSION
from edge_tuner.schema.plan.device import DeviceProfile


class OllamaConda(CondaRoute):
    name = "ollama-conda"
    label = "Ollama from conda-forge"
    preference = 50
    package = "ollama"

    def requirement(self, device: DeviceProfile) -> str:
        """The build that conda-forge calls cpu has Metal on a Mac. It has none with ROCm or Vulkan."""
        return f"ollama <={TESTED_VERSION} {'cuda*' if self.gpu_backend(device) == 'cuda' else 'cpu*'}"
