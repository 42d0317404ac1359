"""Writes the list of wheels that the app sends to a device over SSH.

The list is bundled, so every form of the app knows the files, sizes and hashes without asking an index.
"""

import re
import sys
from typing import Any

from bundle.places import ROOT, scratch
from bundle.programs import uv
from bundle.wheels import PINS

LIST = ROOT / "resources" / "device-wheels.txt"

# The dependencies that a device does without. All others are sent, with what they need.
LAPTOP_ONLY = ("pip", "pyqtgraph", "pyside6-essentials")

# The pinned numpy is the last for Python 3.10, and has no wheels from 3.14 on.
_NUMPY_PIN_HOLDS = "python_version < '3.14'"
_LATER_NUMPY = "numpy>=2.3.2; python_version >= '3.14'"

_FOR_A_DEVICE = re.compile(
    r".*-(py[23.py]+|cp3\d+)-(none|abi3|cp3\d+)"
    r"-(any|(manylinux|macosx).*_(x86_64|aarch64|arm64|universal2))\.whl"
)
_ALWAYS = "python_full_version >= '3.10'"
_HEADER = (
    "# Made by `packaging/build pins`. Each line has a wheel, its bytes, its SHA-256, and when it applies.\n"
)


def write_list() -> None:
    lines = [line for library in _resolve() for line in _lines_of(library)]
    LIST.write_text(_HEADER + "".join(lines), encoding="utf-8")


def _resolve() -> list[dict[str, Any]]:
    """Returns the packages of a lock file (PEP 751) for a device, at the installers' versions."""
    import tomli

    dependencies = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [line for line in dependencies if re.split(r"[^\w.-]", line)[0].lower() not in LAPTOP_ONLY]
    pins = re.sub(r"(?m)^numpy==\S+", rf"\g<0>; {_NUMPY_PIN_HOLDS}", PINS.read_text())
    with scratch() as folder:
        (folder / "wanted.in").write_text("\n".join([*wanted, _LATER_NUMPY]))
        (folder / "pins.txt").write_text(pins)
        lock = uv(
            *("pip", "compile", folder / "wanted.in", "--constraints", folder / "pins.txt"),
            *("--python", sys.executable, "--universal", "--python-version", "3.10"),
            *("--fork-strategy", "fewest", "--format", "pylock.toml"),
        )
    packages: list[dict[str, Any]] = tomli.loads(lock)["packages"]
    return packages


def _lines_of(library: dict[str, Any]) -> list[str]:
    marker = library.get("marker", "")
    condition = "" if marker == _ALWAYS else marker
    lines = []
    for wheel in library["wheels"]:
        name = wheel.get("name") or wheel["url"].rpartition("/")[2]
        if _FOR_A_DEVICE.fullmatch(name):
            lines.append(f"{name} {wheel['size']} {wheel['hashes']['sha256']} {condition}".rstrip() + "\n")
    return lines
