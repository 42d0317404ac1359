"""Chooses the wheels for a device's Python from the bundled list, which `packaging/build pins` makes."""

from typing import NamedTuple

import msgspec
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.places import bundled
from packaging import tags

_OLDEST_GLIBC_MINOR = 5
_MANYLINUX_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}  # by glibc's minor version


class DevicePython(msgspec.Struct, frozen=True):
    """A Python on a device, as `on_device/describe.py` describes it."""

    path: str
    version: tuple[int, int, int]
    is_ordinary: bool  # CPython with its GIL, for which the wheels are built
    platform: str  # as `sys.platform`
    machine: str
    system_version: str  # of glibc or of macOS, and empty with another C library

    @property
    def version_text(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def abi(self) -> str:
        return f"cp{self.version[0]}{self.version[1]}"

    @property
    def description(self) -> str:
        system = "macOS" if self.platform == "darwin" else "glibc"
        return f"Python {self.version_text} on {self.machine} with {system} {self.system_version}"


class Wheel(NamedTuple):
    file_name: str
    size_bytes: int
    sha256: str
    marker: str  # for which Pythons it is needed, or empty for all

    @property
    def requirement(self) -> str:
        library, version, _, _ = parse_wheel_filename(self.file_name)
        return f"{library}=={version}"

    @property
    def hashed_requirement(self) -> str:
        return f"{self.requirement} --hash=sha256:{self.sha256}"


class NoWheelsError(EdgeTunerError):
    """A library is not built for a device's processor, system or Python. The message says for what."""


def listed_wheels() -> list[Wheel]:
    wheels = []
    for line in bundled("resources/device-wheels.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            file_name, size, sha256, *marker = line.split(maxsplit=3)
            wheels.append(Wheel(file_name, int(size), sha256, "".join(marker)))
    return wheels


def wheels_for(python: DevicePython) -> tuple[Wheel, ...]:
    """Returns the best wheel of each library that this Python needs."""
    if not python.is_ordinary:
        raise NoWheelsError("PyPy or a free-threaded Python")
    rank = {tag: place for place, tag in enumerate(_supported_tags(python))}
    environment = _marker_environment(python)
    suitable: dict[str, dict[int, Wheel]] = {}
    for wheel in listed_wheels():
        if not wheel.marker or Marker(wheel.marker).evaluate(environment):
            _, _, _, wheel_tags = parse_wheel_filename(wheel.file_name)
            by_rank = suitable.setdefault(wheel.requirement, {})
            by_rank.update({rank[tag]: wheel for tag in wheel_tags if tag in rank})
    if not all(suitable.values()):
        raise NoWheelsError(python.description)
    return tuple(by_rank[min(by_rank)] for by_rank in suitable.values())


def download_arguments(python: DevicePython) -> list[str]:
    """Returns how pip is asked for this Python's wheels, apart from which they are and where they go."""
    return [
        *("download", "--no-deps", "--only-binary", ":all:", "--require-hashes"),
        *("--implementation", "cp", "--python-version", python.version_text, "--abi", python.abi),
        *(f"--platform={platform}" for platform in platform_tags(python)),
        *("--retries", "2", "--progress-bar", "off"),
        *("--no-input", "--no-color", "--disable-pip-version-check"),
    ]


def platform_tags(python: DevicePython) -> list[str]:
    """Returns the platforms whose wheels the device can load, the best first."""
    if not python.system_version:
        raise NoWheelsError("a system without glibc, such as Alpine")
    major, minor = (int(part) for part in f"{python.system_version}.0".split(".")[:2])
    if python.platform == "darwin":
        return list(tags.mac_platforms((major, minor), python.machine))
    names = []
    for older in range(minor, _OLDEST_GLIBC_MINOR - 1, -1):
        names.append(f"manylinux_{major}_{older}")
        if older in _MANYLINUX_ALIASES:
            names.append(_MANYLINUX_ALIASES[older])
    return [f"{name}_{python.machine}" for name in names]


def _supported_tags(python: DevicePython) -> list[tags.Tag]:
    platforms = platform_tags(python)
    return [
        *tags.cpython_tags(python.version[:2], [python.abi], platforms),
        *tags.compatible_tags(python.version[:2], python.abi, platforms),
    ]


def _marker_environment(python: DevicePython) -> dict[str, str]:
    """Names every variable that a lock file uses, since one that is left out would be the laptop's."""
    return {
        "implementation_name": "cpython",
        "implementation_version": python.version_text,
        "os_name": "posix",
        "platform_machine": python.machine,
        "platform_python_implementation": "CPython",
        "platform_system": python.platform.capitalize(),
        "python_full_version": python.version_text,
        "python_version": python.version_text.rpartition(".")[0],
        "sys_platform": python.platform,
    }
