"""Shortens the values that set runs apart, and keeps the part in which they differ."""

import re
from collections.abc import Sequence
from itertools import takewhile

_SHORT_CHARS = 28
_SEPARATORS = " -_./\\:,="
# An absolute path of any system, within a list of flags. A URL's slashes follow a colon or another slash.
_PATH_IN_FLAGS = re.compile(r"""(?<![^\s="',])(?:/|[A-Za-z]:[\\/]|\\\\)[^\s"',]+""")
_PATH_START = re.compile(r"/|[A-Za-z]:[\\/]|\\\\")


def without_folders(values: Sequence[str]) -> list[str]:
    """Returns the values with each absolute path cut to its last part, or to as many as tell them apart."""
    paths = {path for value in values for path in _paths_in(value)}
    tails = {path: _own_tail(path, paths - {path}) for path in paths}
    return [
        tails[value] if value in tails else _PATH_IN_FLAGS.sub(lambda found: tails[found[0]], value)
        for value in values
    ]


def _paths_in(value: str) -> list[str]:
    """A value that begins as a path is one path, whatever spaces it has."""
    return [value] if _PATH_START.match(value) else _PATH_IN_FLAGS.findall(value)


def _own_tail(path: str, others: set[str]) -> str:
    parts = _parts(path)
    for length in range(1, len(parts)):
        tail = parts[-length:]
        if all(_parts(other)[-length:] != tail for other in others):
            return "/".join(tail if length < 3 else (tail[0], "…", tail[-1]))
    return path


def _parts(path: str) -> list[str]:
    return re.split(r"[\\/]+", path.rstrip("\\/"))


def differing_parts(values: Sequence[str]) -> list[str]:
    """Returns long values without the words that all of them begin with, and if need be end with."""
    if len(set(values)) < 2 or max(map(len, values)) <= _SHORT_CHARS:
        return list(values)
    shortened = _without_shared_start(values)
    if max(map(len, shortened)) > _SHORT_CHARS:
        backwards = _without_shared_start([value[::-1] for value in shortened])
        shortened = [value[::-1] for value in backwards]
    return shortened


def _without_shared_start(values: Sequence[str]) -> list[str]:
    """Each value keeps at least its last letter."""
    columns = takewhile(
        lambda letters: len(set(letters)) == 1, zip(*(value[:-1] for value in values), strict=False)
    )
    shared = "".join(letters[0] for letters in columns)
    start = max(map(shared.rfind, _SEPARATORS)) + 1
    return [f"…{value[start:]}" for value in values] if start > 1 else list(values)
