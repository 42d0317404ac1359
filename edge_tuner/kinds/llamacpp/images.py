"""The container images that hold llama.cpp."""

from edge_tuner.installers.source import ORIN_CAPABILITY, needs_jetpack_6_image
from edge_tuner.schema.plan.device import DeviceProfile

_NVIDIA = "ghcr.io/nvidia-ai-iot/llama_cpp"
# `latest-jetson-orin` has moved to CUDA 13. JetPack 6's driver cannot run that, and llama.cpp then computes
# on the CPU without failing. This is NVIDIA's last build for JetPack 6's own CUDA.
_FOR_JETPACK_6 = f"{_NVIDIA}:b8708-r36.4-tegra-aarch64-cu126-22.04"
_MAKERS_OWN = ("ghcr.io/ggml-org/llama.cpp", "ghcr.io/ggerganov/llama.cpp")


def jetson_image(device: DeviceProfile) -> str:
    """Returns NVIDIA's image for an Orin or a Thor."""
    if device.gpu_capability != ORIN_CAPABILITY:
        return f"{_NVIDIA}:latest-jetson-thor"
    return _FOR_JETPACK_6 if needs_jetpack_6_image(device) else f"{_NVIDIA}:latest-jetson-orin"


def is_makers_own(image: str) -> bool:
    return image.startswith(_MAKERS_OWN)


def program_in(image: str, program: str) -> str:
    """Returns what starts a program in an image. llama.cpp's own images keep theirs off the PATH."""
    return f"/app/{program}" if is_makers_own(image) else program
