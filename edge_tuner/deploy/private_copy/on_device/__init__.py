"""Programs that run on a device that has no Edge Tuner yet. Each is one file, and needs only Python."""

import shlex
from pathlib import Path


def source(name: str) -> str:
    """Returns the text of one of these programs."""
    return Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")


def quoted_source(name: str) -> str:
    """Returns that text as a shell word, to follow `python -c`."""
    return shlex.quote(source(name))
