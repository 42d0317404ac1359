"""Runs the second half of a check in namespaces of its own, which end with it."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bundle.places import PACKAGING
from bundle.programs import PackagingError, run

# Its own mounts and processes, and no network but loopback, which shows that installing downloads nothing.
_PRIVATE = ("--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")


def run_apart(module: str, paths: Sequence[Path], options: Sequence[str] = ()) -> None:
    """The module's main program must call `serve`."""
    # The shell stays as process 1, to reap what a desktop launch orphans.
    reaper = ("bash", "-c", '"$@"; exit', "bash")
    command = ["unshare", *options, *_PRIVATE, *reaper, sys.executable, "-m", module, *map(str, paths)]
    if subprocess.run(command, cwd=PACKAGING, stdin=subprocess.DEVNULL).returncode:
        raise PackagingError(f"{module} failed, for the reason above.")


def serve(check: Callable[..., None]) -> None:
    try:
        run("ip", "link", "set", "lo", "up")
        check(*map(Path, sys.argv[1:]))
    except PackagingError as error:
        sys.exit(str(error))
