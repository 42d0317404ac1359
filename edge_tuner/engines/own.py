"""Names the app's own programs: the worker and the simulated engine."""

import sys

from edge_tuner.storage.places import PACKAGE

# `python -m` would import from the current folder, which may be a stranger's.
_RUN_MODULE = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv.pop(1)]; import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def own_program(module: str) -> list[str]:
    """The command that runs one of this package's modules."""
    return [sys.executable, "-c", _RUN_MODULE, str(PACKAGE.parent), module]
