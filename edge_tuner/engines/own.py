"""Starts the app's own programs: the worker, the simulated engine and the downloader."""

import subprocess
import sys
from pathlib import Path

from edge_tuner.storage.fingerprint import STAMP
from edge_tuner.storage.places import PACKAGE

# `python -m` would import from the current folder, which may be a stranger's.
# The imports make little garbage, and looking for it as often as Python does would slow each start.
# Python also walks every object as it exits, which is a third of a short life, unless they are frozen.
_RUN_MODULE = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv.pop(1)]; import runpy; "
    "import atexit, gc; gc.set_threshold(20_000); atexit.register(gc.freeze); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)

# As `creationflags` on Windows, it gives a child a hidden console of its own, which Ctrl-C does not reach.
NO_CONSOLE: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def own_program(module: str) -> list[str]:
    """The command that runs one of this package's modules."""
    utf8 = ["-X", "utf8"] if sys.platform == "win32" else []  # where a pipe would get a legacy code page
    isolated = ["-I"] if sys.flags.isolated else []  # an installed app ignores the user's PYTHONPATH
    return [sys.executable, *isolated, *utf8, "-c", _RUN_MODULE, str(PACKAGE.parent), module]


def lasting_command() -> list[str]:
    """The command that starts the app, also after an update, which moves the private copy on a device."""
    current = Path(sys.prefix).parent / "current"
    if (PACKAGE / STAMP).exists() and current.is_symlink():
        return [str(current / "bin/edge-tuner")]
    return [sys.executable, "-m", "edge_tuner"]
