"""Programs that run on a device that has no Edge Tuner yet. Each is one file, and needs only Python."""

import shlex
from pathlib import Path


def quoted_source(name: str) -> str:
    """Returns the text of one of these programs as a shell word, to follow `python -c`."""
    return shlex.quote(Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8"))
