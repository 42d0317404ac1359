"""vLLM's own wheel, which is built for CUDA."""

from pathlib import Path

from edge_tuner.installers import conda
from edge_tuner.installers.downloads import host_of, size_of
from edge_tuner.installers.source import glibc_obstacle, is_jetson, is_linux
from edge_tuner.kinds.route import Route
from edge_tuner.kinds.vllm.images import VERSION
from edge_tuner.kinds.vllm.installers.environment import EXTRAS, install_vllm, python_packages
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.units import GIB

_WHEELS_BYTES = 4 * GIB  # measured on x86-64: 3.7 GiB
_DISK_BYTES = 11 * GIB  # measured on x86-64: 8.5 GiB, and about 1 GiB for the compilers


class VllmCuda(Route):
    name = "vllm-cuda"
    preference = 20
    label = "vLLM for CUDA"
    survey_timeout_s = conda.SURVEY_TIMEOUT_S

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (host_of(conda.channel_url()),)

    def obstacle(self, device: DeviceProfile) -> str:
        if not is_linux(device):
            return "It needs Linux, or WSL on Windows."
        if is_jetson(device):
            return "A Jetson takes the container."
        if not device.cuda:
            return "It needs an NVIDIA GPU."
        if device.gpu_capability and device.gpu_capability < (7, 5):
            return "It needs a GPU of compute capability 7.5 or more."
        return glibc_obstacle(28)

    def uses_gpu(self, device: DeviceProfile) -> bool:
        return True

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        if conda.driver_cuda_version() < (13, 0):
            raise EdgeTunerError(f"vLLM {VERSION} needs an NVIDIA driver for CUDA 13, which is 580 or newer.")
        python = python_packages(scratch)
        return InstallOrder(
            title=f"vLLM {VERSION} for CUDA",
            origin="PyPI, with Python and GCC from conda-forge",
            download_bytes=_WHEELS_BYTES + size_of(python),
            disk_bytes=_DISK_BYTES,
            exact=False,
            downloads=python,
        )

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path:
        return install_vllm(order.downloads, f"vllm{EXTRAS}=={VERSION}", (), folder, on_progress)
