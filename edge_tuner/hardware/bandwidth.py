"""How fast this machine's cores read its RAM. It is measured once, and kept for that hardware."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.units import GIB
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import cache_folder

_MOST_GB_S = 10**6
_READING_S = 0.25
_ROUNDS = 3


def read_gb_s(threads: int, size_bytes: int) -> float:
    """Reads this much memory again and again, and returns the best rate of a few rounds."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    def read_until(end: float, piece: "np.typing.NDArray[np.uint32]") -> int:
        read_bytes = 0
        while time.perf_counter() < end:
            piece.max()  # It uses vector instructions, and lets other threads run.
            read_bytes += piece.nbytes
        return read_bytes

    rates = []
    with ThreadPoolExecutor(threads) as pool:
        pieces = list(pool.map(lambda _: np.ones(size_bytes // threads // 4, np.uint32), range(threads)))
        for _ in range(_ROUNDS):
            began = time.perf_counter()
            read_bytes = sum(pool.map(read_until, [began + _READING_S] * threads, pieces))
            rates.append(read_bytes / (time.perf_counter() - began))
    return round(max(rates) / 1e9, 1)


def keep_measured(device: DeviceProfile, gb_s: float) -> None:
    with suppress(OSError, EdgeTunerError):  # It is then measured again.
        write_files({_path(): msgspec.json.encode({**_kept(), _key(device): gb_s}).decode()})


def with_measured_bandwidth(device: DeviceProfile) -> DeviceProfile:
    """Adds what was measured on this hardware, if anything was."""
    gb_s = _kept().get(_key(device), 0)
    return replace(device, ram_measured_gb_s=gb_s) if 0 < gb_s <= _MOST_GB_S else device


def _key(device: DeviceProfile) -> str:
    return f"{device.cpu_model}, {len(device.allowed_cpus)} CPUs, {device.ram_total_bytes / GIB:.0f} GiB"


def _kept() -> dict[str, float]:
    try:
        return msgspec.json.decode(_path().read_bytes(), type=dict[str, float])
    except (OSError, msgspec.DecodeError, UnicodeError):
        return {}


def _path() -> Path:
    return cache_folder() / "bandwidth.json"
