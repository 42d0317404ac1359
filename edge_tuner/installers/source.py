"""What everything that can be installed provides, and the facts that decide where it suits."""

import os
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile

ORIN_CAPABILITY = (8, 7)


class Source(ABC):
    """Something that can be installed: an engine by one of its routes, or a starter model.

    The installer calls `survey` and `install` in a process of its own, which may be killed at any moment.
    """

    name: str
    survey_timeout_s: float = 20  # for the answer to a survey

    @abstractmethod
    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        """Returns the names of the servers that a survey asks."""

    @abstractmethod
    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        """Asks the publisher for sizes and hashes, and installs nothing."""

    @abstractmethod
    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path | None:
        """Returns the program or the model, which is inside `folder`. An image has neither."""


def is_linux(device: DeviceProfile) -> bool:
    return device.host_os in ("linux", "wsl2")


def is_jetson(device: DeviceProfile) -> bool:
    """A DGX Spark has unified memory too, but runs the builds for servers."""
    return device.accelerator == "cuda_unified" and (device.gpu_capability or ()) < (12, 0)


def runs_jetson_images(device: DeviceProfile) -> bool:
    """Returns whether it is an Orin or a Thor with JetPack 6 or later, for which NVIDIA publishes engines."""
    is_too_old = (device.gpu_capability or ()) < ORIN_CAPABILITY or device.system_release.startswith(
        "JetPack 5"
    )
    return is_jetson(device) and not is_too_old


def needs_jetpack_6_image(device: DeviceProfile) -> bool:
    """An Orin whose release is unknown is taken to have JetPack 6, whose driver cannot run newer images."""
    return device.gpu_capability == ORIN_CAPABILITY and not device.system_release.startswith("JetPack 7")


def glibc_version() -> tuple[int, ...]:
    """Returns the major and the minor version of this system's glibc. It is empty where there is none."""
    with suppress(AttributeError, OSError, ValueError):
        return tuple(map(int, re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")[:2]))
    return ()


def glibc_obstacle(minor: int) -> str:
    """Returns why a build for glibc 2.`minor` cannot run here, or nothing if it can."""
    return "" if glibc_version() >= (2, minor) else f"It needs a newer Linux, with glibc 2.{minor}."
