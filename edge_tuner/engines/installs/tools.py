"""Runs a program that does part of an installation."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from edge_tuner.schema.errors import EdgeTunerError

_LINES_OF_CAUSE = 4


def output_of(
    command: Sequence[str],
    on_line: Callable[[str], object] = lambda _: None,
    environment: Mapping[str, str] | None = None,
) -> str:
    """If it fails, its last words are the error."""
    lines = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            on_line(line)
    if process.returncode:
        cause = " ".join("".join(lines[-_LINES_OF_CAUSE:]).split()) or f"status {process.returncode}"
        raise EdgeTunerError(f"{Path(command[0]).name} failed: {cause}")
    return "".join(lines).strip()
