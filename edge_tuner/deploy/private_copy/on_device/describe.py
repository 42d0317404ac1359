"""Prints what decides which wheels suit this Python, and whether the folder that is named can hold them."""

import json
import os
import platform
import sys
import sysconfig
from pathlib import Path


def describe_python() -> dict[str, object]:
    machine = platform.machine()
    if sys.maxsize < 2**32:  # The 32-bit Raspberry Pi OS runs on a 64-bit kernel.
        machine = f"32-bit {machine}"
    libc, libc_version = platform.libc_ver()
    return {
        "path": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),  # outside any venv
        "version": sys.version_info[:3],
        "is_ordinary": sys.implementation.name == "cpython"
        and not sysconfig.get_config_var("Py_GIL_DISABLED"),
        "platform": sys.platform,
        "machine": machine,
        "system_version": libc_version if libc == "glibc" else platform.mac_ver()[0],
    }


def describe_disk(folder: Path) -> dict[str, object]:
    nearest = next(path for path in (folder, *folder.parents) if os.path.isdir(path))  # noqa: PTH112
    disk = os.statvfs(nearest)
    return {
        "free_bytes": disk.f_bavail * disk.f_frsize,
        "is_writable": os.access(nearest, os.W_OK | os.X_OK),
        "runs_programs": not disk.f_flag & getattr(os, "ST_NOEXEC", 0),
    }


if __name__ == "__main__":
    print("python", json.dumps(describe_python()))
    print("disk", json.dumps(describe_disk(Path(sys.argv[1]))))
