"""The room that an installation needs on this machine."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from edge_tuner.installers.store import private_folder
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.units import format_bytes


def disk_needs(*orders: InstallOrder | None) -> dict[str, int]:
    """Returns the bytes that the orders need at most, by folder."""
    needs: dict[str, int] = {}
    for order in orders:
        if order and order.disk_bytes:
            folder = order.disk_folder or str(private_folder())
            needs[folder] = needs.get(folder, 0) + order.disk_bytes
    return needs


def disk_shortage(needs: Mapping[str, int]) -> str:
    """Returns a sentence on the first folder with too little room, or nothing."""
    for folder, size_bytes in needs.items():
        nearest_existing = next(filter(os.path.exists, (Path(folder), *Path(folder).parents)))
        free_bytes = shutil.disk_usage(nearest_existing).free
        if size_bytes > free_bytes:
            needed = format_bytes(size_bytes)
            return f"It needs up to {needed} in {folder}, where {format_bytes(free_bytes)} is free."
    return ""
