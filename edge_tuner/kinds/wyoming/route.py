"""Installs a Wyoming server from PyPI, in an environment of its own."""

from pathlib import Path
from typing import ClassVar

from edge_tuner.installers import conda
from edge_tuner.installers.downloads import host_of, size_of
from edge_tuner.installers.python_environment import PYTHON_AND_UV, make_python_environment, write_launcher
from edge_tuner.installers.source import glibc_obstacle, is_linux
from edge_tuner.kinds.route import Route
from edge_tuner.kinds.wyoming.kind import WyomingServer
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile

_DISK_PER_WHEEL_BYTE = 5


class WyomingPackage(Route):
    """A subclass names the route, and says how large the wheels are."""

    kind: WyomingServer
    wheels_bytes: ClassVar[int]
    licence: ClassVar[str]
    library_folders: ClassVar[tuple[str, ...]] = ()  # in site-packages, of libraries that are loaded by name

    survey_timeout_s = conda.SURVEY_TIMEOUT_S

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (host_of(conda.channel_url()),)

    def obstacle(self, device: DeviceProfile) -> str:
        if device.host_os == "darwin":
            return ""
        if not is_linux(device):
            return "It needs Linux, macOS, or WSL on Windows."
        if device.arch not in ("x86_64", "aarch64"):
            return "It needs a 64-bit x86 or Arm system."
        return glibc_obstacle(28)

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        python = conda.packages_for(PYTHON_AND_UV, scratch)
        return InstallOrder(
            title=f"{self.kind.program} {self.kind.version}",
            origin=f"PyPI under {self.licence}, with Python from conda-forge",
            download_bytes=self.wheels_bytes + size_of(python),
            disk_bytes=_DISK_PER_WHEEL_BYTE * self.wheels_bytes + conda.DISK_PER_DOWNLOAD * size_of(python),
            exact=False,
            downloads=python,
            requirements=(f"{self.kind.program}=={self.kind.version}", *self.kind.further_requirements),
        )

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path:
        kind = self.kind
        prefix = make_python_environment(
            order.downloads, order.requirements, (), folder, kind.label, on_progress
        )
        return write_launcher(prefix, folder / kind.program, self.library_folders)
