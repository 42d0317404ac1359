"""Recognises NVIDIA's boards with unified memory, on which NVML says little or nothing."""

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


@dataclass(frozen=True)
class Board:
    name: str
    capability: tuple[int, int] | None


def board_name(root: Sysroot) -> str:
    models = (line.partition(":") for line in root.text("proc/cpuinfo").splitlines())
    named = next((value.strip() for key, _, value in models if key.strip() == "Model"), "")
    return _device_tree(root, "model").strip("\0") or named


def unified_board(root: Sysroot, gpu_name: str) -> Board | None:
    compatible = _device_tree(root, "compatible").split("\0")
    release = root.text("etc/nv_tegra_release")
    if release or any(entry.startswith("nvidia,tegra") for entry in compatible):
        by_chip = next(
            (_CAPABILITY_BY_CHIP[entry] for entry in compatible if entry in _CAPABILITY_BY_CHIP), None
        )
        return Board(board_name(root) or "NVIDIA Jetson", by_chip or _CAPABILITY_BY_RELEASE.get(release[:5]))
    if "GB10" in gpu_name.split() or root.text("sys/class/dmi/id/product_name") == "NVIDIA_DGX_Spark":
        return Board("NVIDIA GB10", (12, 1))
    return None


def _device_tree(root: Sysroot, name: str) -> str:
    return root.text(f"proc/device-tree/{name}") or root.text(f"sys/firmware/devicetree/base/{name}")
