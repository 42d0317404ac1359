"""Recognises NVIDIA's boards with unified memory, on which NVML says little or nothing."""

import re
from dataclasses import dataclass

from edge_tuner.hardware.sysroot import Sysroot

_CAPABILITY_BY_CHIP = {
    "nvidia,tegra210": (5, 3),
    "nvidia,tegra186": (6, 2),
    "nvidia,tegra194": (7, 2),
    "nvidia,tegra234": (8, 7),
    "nvidia,tegra264": (11, 0),
}
# For containers, which may show only the release file. R35 and R39 each serve two chips.
_CAPABILITY_BY_RELEASE = {"# R36": (8, 7), "# R38": (11, 0)}
_JETPACK = {"32": 4, "35": 5, "36": 6, "38": 7, "39": 7}


@dataclass(frozen=True)
class Board:
    name: str
    capability: tuple[int, int] | None


def board_name(root: Sysroot) -> str:
    return _device_tree(root, "model").strip("\0") or root.pairs("proc/cpuinfo", ":").get("Model", "")


def unified_board(root: Sysroot, gpu_name: str) -> Board | None:
    compatible = _device_tree(root, "compatible").split("\0")
    release = root.text("etc/nv_tegra_release")
    by_core = (8, 7) if "0xd42" in root.text("proc/cpuinfo") else None  # Orin's Cortex-A78AE
    if release or any(entry.startswith("nvidia,tegra") for entry in compatible):
        by_chip = next(
            (_CAPABILITY_BY_CHIP[entry] for entry in compatible if entry in _CAPABILITY_BY_CHIP), None
        )
        return Board(
            board_name(root) or "NVIDIA Jetson", by_chip or _CAPABILITY_BY_RELEASE.get(release[:5]) or by_core
        )
    if "GB10" in gpu_name.split() or root.text("sys/class/dmi/id/product_name") == "NVIDIA_DGX_Spark":
        return Board("NVIDIA GB10", (12, 1))
    return None


def jetpack(root: Sysroot) -> str:
    release = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", root.text("etc/nv_tegra_release"))
    if not release:
        return ""
    linux = f"Jetson Linux {release[1]}.{release[2]}"
    return f"JetPack {_JETPACK[release[1]]} ({linux})" if release[1] in _JETPACK else linux


def _device_tree(root: Sysroot, name: str) -> str:
    return root.text(f"proc/device-tree/{name}") or root.text(f"sys/firmware/devicetree/base/{name}")
