"""The app and its libraries, as both Linux installers hold them."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bundle.trimming import trim
from bundle.wheels import build_wheel, unpack
from linux.binaries import shrink
from linux.machines import Machine
from linux.merging import merge


def fill_site(site: Path, machine: Machine, pythons: Sequence[str]) -> None:
    def prepare(python: str) -> Path:
        unpack(folder := site.with_name(f"unpacked-{python}"), machine.wheels, python)
        trim(folder)
        return folder

    build_wheel()  # once, before the threads need it
    with ThreadPoolExecutor() as threads:
        for folder in threads.map(prepare, pythons):
            merge(folder, site)
            shutil.rmtree(folder)
    shrink(site, machine)
