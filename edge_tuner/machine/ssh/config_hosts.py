"""The hosts that the user's SSH config names, to offer as devices."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edge_tuner.machine.ssh.address import Address
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.storage.files.text import read_text

_LINE = re.compile(r"\s*(host|include)(?:\s*=\s*|\s+)(.*)", re.IGNORECASE)


def config_hosts(config: Path | None = None) -> list[str]:
    """Returns each `Host` that is no pattern, in the config's order. What cannot be read is left out."""
    config = config or Path.home() / ".ssh" / "config"
    names = dict.fromkeys(_names_in(config, config.parent, set()))
    return [name for name in names if _is_one_host(name)]


def _names_in(file: Path, ssh_folder: Path, already_read: set[str]) -> Iterator[str]:
    if (real_path := os.path.realpath(file)) in already_read:
        return
    already_read.add(real_path)
    for keyword, words in _host_and_include_lines(file):
        if keyword == "host":
            yield from words
            continue
        for pattern in words:
            # `Path` takes no absolute pattern, and raises for the ~ of an unknown user.
            expanded = os.path.expanduser(pattern)  # noqa: PTH111
            for included in sorted(glob.glob(expanded, root_dir=ssh_folder)):  # noqa: PTH207
                yield from _names_in(ssh_folder / included, ssh_folder, already_read)


def _host_and_include_lines(file: Path) -> Iterator[tuple[str, list[str]]]:
    try:
        text = read_text(file)
    except (EdgeTunerError, OSError):
        return
    for line in text.splitlines():
        if found := _LINE.match(line):
            words = shlex.shlex(found[2], posix=True)
            words.whitespace_split = True
            words.escape = ""  # A path on Windows keeps its backslashes.
            with suppress(ValueError):  # a quote that is not closed
                yield found[1].lower(), list(words)


def _is_one_host(name: str) -> bool:
    try:
        Address(name)
    except BadInputError:
        return False
    return True
