"""The container images that hold llama.cpp."""

from edge_tuner.installers.source import ORIN_CAPABILITY, is_jetson, needs_jetpack_6_image, runs_jetson_images
from edge_tuner.kinds.images import UNPRIVILEGED, Images, NoImageError, User
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import LaunchSpec

_NVIDIA = "ghcr.io/nvidia-ai-iot/llama_cpp"
# `latest-jetson-orin` has moved to CUDA 13. JetPack 6's driver cannot run that, and llama.cpp then computes
# on the CPU without failing. This is NVIDIA's last build for JetPack 6's own CUDA.
_FOR_JETPACK_6 = f"{_NVIDIA}:b8708-r36.4-tegra-aarch64-cu126-22.04"
_MAKERS_OWN = ("ghcr.io/ggml-org/llama.cpp", "ghcr.io/ggerganov/llama.cpp")
# Only some builds get an image. This one has them, and is from before `--no-mmap` was removed.
_IMAGE_BUILD = 9994
_VARIANTS = {"": "", "cuda": "-cuda", "vulkan": "-vulkan", "rocm": "-rocm", "sycl": "-intel"}


class LlamaCppImages(Images):
    ready_path = "/health"
    alive_path = "/health"
    metrics_path = "/metrics"

    def default(self, device: DeviceProfile, version: str) -> str:
        if runs_jetson_images(device):
            return jetson_image(device)
        if is_jetson(device):
            raise NoImageError(
                "llama.cpp has no image for a Jetson before the Orin or before JetPack 6. "
                "Build one, and name it with --image."
            )
        is_spark = device.cuda and device.has_unified_gpu  # whose GPU CUDA 12's build has no kernels for
        variant = "-cuda13" if is_spark else _VARIANTS[device.gpu_backend]
        return f"{_MAKERS_OWN[0]}:server{variant}-b{_IMAGE_BUILD}"

    def user(self, image: str) -> User | None:
        return UNPRIVILEGED if is_makers_own(image) else None

    def ready_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        """The makers' images have curl for a health check of their own, which asks another port."""
        return ("curl", "-fsS", "--noproxy", "*", f"http://127.0.0.1:{port}{self.ready_path}")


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
