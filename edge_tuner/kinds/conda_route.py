"""The route of an engine that conda-forge packages. A package brings its own libraries, so it also runs
on an older Linux."""

import shutil
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from edge_tuner.installers import conda
from edge_tuner.installers.downloads import host_of, size_of
from edge_tuner.kinds.route import Route
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.gpu_backends import label_or_cpu


class CondaRoute(Route):
    package: ClassVar[str]
    survey_timeout_s = conda.SURVEY_TIMEOUT_S

    @abstractmethod
    def requirement(self, device: DeviceProfile) -> str:
        """Returns the package with the versions and the builds that suit the device, as conda takes it."""

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (host_of(conda.channel_url()),)

    def obstacle(self, device: DeviceProfile) -> str:
        is_arm = device.arch in ("aarch64", "arm64")
        is_built = device.arch == "x86_64" or (is_arm and device.host_os != "windows")
        return "" if is_built else f"There is no build for {device.host_os} on {device.arch}."

    def gpu_backend(self, device: DeviceProfile) -> str:
        """Returns the back end through which the build for this device uses its GPU, or nothing."""
        return device.gpu_backend if device.accelerator in ("cuda_discrete", "metal_unified") else ""

    def uses_gpu(self, device: DeviceProfile) -> bool:
        return bool(self.gpu_backend(device))

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        packages = conda.packages_for([self.requirement(device)], scratch)
        own = next(package for package in packages if package.name.startswith(f"{self.package}-"))
        version = own.name.split("-")[1]
        return InstallOrder(
            title=f"{self.kind.label} {version} for {label_or_cpu(self.gpu_backend(device))}",
            origin=f"conda-forge, at {host_of(own.url)}",
            download_bytes=size_of(packages),
            disk_bytes=conda.DISK_PER_DOWNLOAD * size_of(packages),
            downloads=packages,
        )

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path:
        prefix = folder / "env"
        conda.make_environment(order.downloads, prefix, f"Downloading {self.kind.label}", on_progress)
        for programs in ("Library/bin", "bin"):
            if (windows_program := prefix / programs / f"{self.kind.program}.exe").exists():
                _gather_libraries(prefix, windows_program.parent)
                return windows_program
        return prefix / "bin" / self.kind.program


def _gather_libraries(prefix: Path, beside_program: Path) -> None:
    """Windows looks beside a program, and in these folders only if the environment is activated."""
    for folder in ("Library/bin/x64", "Library/mingw-w64/bin", "bin", "."):
        for library in list((prefix / folder).glob("*.dll")):
            if not (beside_program / library.name).exists():
                shutil.move(library, beside_program)
