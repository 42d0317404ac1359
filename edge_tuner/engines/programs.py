"""Finds engines' programs, and names the app's own."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from edge_tuner.kinds.kind import RealKind
from edge_tuner.storage.places import PACKAGE
from edge_tuner.storage.settings import Settings

# `python -m` would import from the current folder, which may be a stranger's.
_RUN_MODULE = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv.pop(1)]; import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


class Program(NamedTuple):
    path: str  # empty if there is none to use
    note: str  # where it was found, or what is wrong


def find_program(kind: RealKind, settings: Settings) -> Program:
    """A path that the user has named is never passed over for another, even if it is wrong."""
    named = {
        kind.program_variable: os.environ.get(kind.program_variable),
        "the settings": settings.programs.get(kind.program),
    }
    for origin, path in named.items():
        if path:
            found = shutil.which(os.path.expanduser(path))  # noqa: PTH111
            if not found:
                return Program("", f"{path}, from {origin}, is not a program.")
            return Program(str(Path(found).absolute()), f"from {origin}")
    for origin, folders in (
        ("on PATH", None),
        ("beside Edge Tuner's Python", str(Path(sys.executable).parent)),
    ):
        if found := shutil.which(kind.program, path=folders):
            return Program(str(Path(found).absolute()), origin)
    advice = f"Choose its path on the Device page, or set {kind.program_variable}."
    return Program("", f"{kind.program} was not found on PATH. {advice}")


def own_program(module: str) -> list[str]:
    """The command that runs one of this package's modules."""
    return [sys.executable, "-c", _RUN_MODULE, str(PACKAGE.parent), module]
