"""Builds the app's wheel, and unpacks it with its pinned libraries for any platform."""

import functools
import shutil
import sys
from pathlib import Path

from bundle.places import DIST, PACKAGING, VERSION
from bundle.programs import uv

PINS = PACKAGING / "pins.txt"
SDIST = DIST / f"edge_tuner-{VERSION}.tar.gz"

# As uv names them. JetPack 6 has glibc 2.35.
LINUX_AMD64 = "x86_64-manylinux_2_35"
LINUX_ARM64 = "aarch64-manylinux_2_35"
WINDOWS_AMD64 = "x86_64-pc-windows-msvc"


@functools.cache
def build_wheel() -> Path:
    """Builds the sdist and, from that, the wheel, so a file that the sdist lacks is missed at once."""
    uv("build", "--python", sys.executable, "--no-create-gitignore", "--out-dir", DIST)
    return DIST / f"edge_tuner-{VERSION}-py3-none-any.whl"


def unpack(site: Path, platform: str, python: str) -> None:
    """Fills `site` as `site-packages` for a Python such as "3.12". None of the target's code is run."""
    uv(
        *("pip", "install", "--no-deps", "--only-binary", ":all:", "--link-mode", "copy"),
        *("--python", sys.executable, "--python-platform", platform, "--python-version", python),
        *("--target", site, "--requirements", PINS, build_wheel()),
    )
    shutil.rmtree(site / "bin")  # these scripts name the building machine's Python
    for leftover in (site / ".lock", *site.glob("edge_tuner-*.dist-info/*.json")):  # and these its folders
        leftover.unlink(missing_ok=True)


def write_pins() -> None:
    """One version of each library for all targets. Pins that still satisfy `pyproject.toml` are kept."""
    uv(
        *("pip", "compile", "pyproject.toml", "--constraints", PACKAGING / "constraints.txt"),
        *("--python", sys.executable, "--universal", "--python-version", "3.10", "--fork-strategy", "fewest"),
        *("--no-annotate", "--custom-compile-command", "packaging/build pins", "--output-file", PINS),
    )
