"""The table of installers, and the command line behind `packaging/build` and `packaging/check`."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import checks.amd64
import checks.archive
import checks.arm64
import checks.wheel
import checks.windows.installing
from bundle import device_wheels, wheels
from bundle.programs import PackagingError, say
from linux import archive, deb
from linux.machines import AMD64, ARM64
from windows import installer


@dataclass(frozen=True)
class Target:
    build: Callable[[], Path]
    check: Callable[[Path], None]


TARGETS = {
    "wheel": Target(wheels.build_wheel, checks.wheel.check),
    "amd64": Target(partial(deb.build, AMD64), checks.amd64.check),
    "arm64": Target(partial(deb.build, ARM64), checks.arm64.check),
    "archive": Target(archive.build, checks.archive.check),
    "windows": Target(installer.build, checks.windows.installing.check),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"packaging/{sys.argv[1]}")
    checking = sys.argv[1] == "check"
    parser.add_argument("targets", nargs="+", choices=[*TARGETS, "all", *([] if checking else ["pins"])])
    names = parser.parse_args(sys.argv[2:]).targets
    if "pins" in names:
        wheels.write_pins()
        device_wheels.write_list()
    for name, target in TARGETS.items():
        if name in names or "all" in names:
            began = time.monotonic()
            built = target.build()
            say(f"Built {built} ({built.stat().st_size / 1e6:.1f} MB) in {time.monotonic() - began:.0f} s")
            if checking:
                began = time.monotonic()
                target.check(built)
                say(f"Checked {built.name} in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    try:
        main()
    except PackagingError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
