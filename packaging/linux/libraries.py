"""The app and its libraries, as both Linux installers hold them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from bundle.trimming import trim
from bundle.wheels import unpack
from linux.binaries import shrink
from linux.machines import Machine
from linux.merging import merge


def fill_site(site: Path, machine: Machine, pythons: Sequence[str]) -> None:
    for python in pythons:
        unpacked = site.with_name(f"unpacked-{python}")
        unpack(unpacked, machine.wheels, python)
        trim(unpacked)
        merge(unpacked, site)
        shutil.rmtree(unpacked)
    shrink(site, machine)
