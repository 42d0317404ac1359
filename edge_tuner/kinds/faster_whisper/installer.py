"""faster-whisper, from its makers' packages."""

from pathlib import Path

from msgspec.structs import replace

from edge_tuner.kinds.wyoming.route import WyomingPackage
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.units import MIB

_CUBLAS_DOWNLOAD_BYTES = 630 * MIB
_CUBLAS_DISK_BYTES = 1500 * MIB


class FasterWhisperPackage(WyomingPackage):
    name = "faster-whisper"
    label = "faster-whisper, to transcribe"
    preference = 110
    wheels_bytes = 120 * MIB
    licence = "the MIT licence"
    library_folders = ("nvidia/cublas/lib",)

    def uses_gpu(self, device: DeviceProfile) -> bool:
        return device.cuda and device.arch == "x86_64"

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        """CTranslate2's x86-64 wheel has CUDA, but leaves out NVIDIA's cuBLAS."""
        order = super().survey(device, scratch)
        if not self.uses_gpu(device):
            return order
        return replace(
            order,
            title=f"{order.title} with NVIDIA's cuBLAS",
            download_bytes=order.download_bytes + _CUBLAS_DOWNLOAD_BYTES,
            disk_bytes=order.disk_bytes + _CUBLAS_DISK_BYTES,
            requirements=(*order.requirements, "nvidia-cublas-cu12"),
        )
