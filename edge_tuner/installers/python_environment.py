"""An environment for an engine's wheels: conda-forge's Python, filled by uv.

It owes nothing to the Python that runs Edge Tuner, which may be an installer's and have no pip.
"""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from edge_tuner.installers import conda
from edge_tuner.installers.tools import output_of
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.installs.orders import Download
from edge_tuner.schema.units import GIB, MIB

_PYTHON_VERSION = "3.12"
PYTHON_AND_UV = (f"python {_PYTHON_VERSION}.* *cpython", "uv >=0.9")

_UNITS = {"MiB": MIB, "GiB": GIB}


def make_python_environment(
    python: Sequence[Download],
    requirements: Sequence[str],
    uv_options: Sequence[str],
    folder: Path,
    label: str,
    on_progress: OnProgress,
) -> Path:
    """Makes the environment inside `folder`, and returns its prefix. `label` names the engine.

    Versions are locked with their hashes first, and only wheels are taken, so no package's code is run.
    A requirement that is a path is read from a folder inside `folder`.
    """
    prefix = folder / "env"
    scratch = folder / "wheels"
    conda.make_environment(python, prefix, "Downloading Python and its tools", on_progress)
    scratch.mkdir()
    (scratch / "wanted.txt").write_text("\n".join(requirements), encoding="utf-8")
    uv_pip = [str(prefix / "bin/uv"), "--directory", str(scratch), "--cache-dir", "cache", "pip"]
    options = ["--python", str(prefix / "bin/python"), "--only-binary", ":all:", *uv_options]
    environment = {**os.environ, "UV_NATIVE_TLS": "1", "NO_COLOR": "1", "TMPDIR": str(scratch)}
    on_progress(Progress("Choosing versions"))
    output_of(
        [*uv_pip, "compile", "wanted.txt", "-q", "--generate-hashes", "-o", "locked.txt", *options],
        environment=environment,
    )
    progress = _UvProgress(label, on_progress)
    on_progress(Progress(progress.step))
    output_of(
        [*uv_pip, "install", "-r", "locked.txt", "--require-hashes", "--compile-bytecode", *options],
        progress.read_line,
        environment,
    )
    shutil.rmtree(scratch, ignore_errors=True)
    return prefix


class _UvProgress:
    """Turns uv's output into progress. uv names a large wheel with its size, and again once it has it."""

    def __init__(self, label: str, on_progress: OnProgress) -> None:
        self.step = f"Downloading {label} and what it needs"
        self._label = label
        self._on_progress = on_progress
        self._sizes: dict[str, int] = {}
        self._done_bytes = 0

    def read_line(self, line: str) -> None:
        if started := re.match(r"Downloading (\S+) \(([\d.]+)([MG]iB)\)", line):
            wheel, amount, unit = started.groups()
            self._sizes[wheel] = int(float(amount) * _UNITS[unit])
        elif ended := re.match(r" Download(?:ed|ing) (\S+)", line):
            self._done_bytes += self._sizes.get(ended[1], 0)
            self._on_progress(Progress(self.step, self._done_bytes, sum(self._sizes.values())))
        elif line.startswith("Prepared"):
            self._on_progress(Progress(f"Compiling, so that {self._label} starts sooner"))


def write_launcher(prefix: Path, launcher: Path, library_folders: Sequence[str] = ()) -> Path:
    """Writes a script that starts the environment's program of the same name, and returns its path.

    An engine may call its environment's tools, and must not import the user's packages.
    `library_folders` lie in site-packages, and hold shared libraries that it loads by name.
    """
    programs = shlex.quote(str(prefix / "bin"))
    lines = ["#!/bin/sh", f'export PATH={programs}:"$PATH" PYTHONNOUSERSITE=1', "unset PYTHONHOME PYTHONPATH"]
    for name in library_folders:
        libraries = shlex.quote(str(prefix / f"lib/python{_PYTHON_VERSION}/site-packages" / name))
        lines.append(f'export LD_LIBRARY_PATH={libraries}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"')
    lines.append(f'exec {programs}/python {programs}/{launcher.name} "$@"')
    launcher.write_text("\n".join(lines) + "\n", encoding="utf-8")
    launcher.chmod(0o755)
    return launcher
