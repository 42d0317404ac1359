"""What this computer keeps of each far machine."""

import hashlib
from contextlib import suppress
from pathlib import Path

from edge_tuner.storage.devices import slug
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder

_ADDRESS_FILE = "address"


def machine_folder(address: str) -> Path:
    """The folder for a far machine's mirrors. The hash parts addresses that differ only in punctuation."""
    name = f"{slug(address.partition('://')[2])}-{hashlib.sha256(address.encode()).hexdigest()[:8]}"
    return data_folder() / "machines" / name


def results_folder(address: str) -> Path:
    """The folder with a machine's calibrations and tunings: this one's data folder, or a far one's mirror."""
    return machine_folder(address) if address else data_folder()


def note_connected(address: str) -> None:
    write_files({machine_folder(address) / _ADDRESS_FILE: f"{address}\n"})


def known_addresses() -> list[str]:
    """Returns the machines that have been connected to, the latest first."""
    times = {}
    for path in (data_folder() / "machines").glob(f"*/{_ADDRESS_FILE}"):
        with suppress(OSError, ValueError):
            times[path.read_text(encoding="utf-8").strip()] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)
