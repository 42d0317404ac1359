"""Errors whose message is written for the user. Anything else that is raised is a bug."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class EdgeTunerError(Exception):
    """Something failed that was not wrong with the input."""

    exit_status = 1


class BadInputError(EdgeTunerError):
    """A file, name or value that the user gave cannot be used."""

    exit_status = 2


class DoesNotFitError(EdgeTunerError):
    """The plan needs more memory than the device has."""

    exit_status = 3


class CancelledError(EdgeTunerError):
    """The user cancelled some long work."""

    exit_status = 130


class UnreachableError(EdgeTunerError):
    """A far machine cannot be reached, or the link to it was lost."""


class NoInternetError(EdgeTunerError):
    """A machine cannot find any of the servers that it has to download from."""


class NotUtf8Error(BadInputError):
    """A name whose bytes are not UTF-8, as on a disk from an older system, cannot be stored or passed on."""

    def __init__(self, cause: UnicodeEncodeError) -> None:
        line_start = cause.object.rfind("\n", 0, cause.start) + 1
        line = cause.object[max(line_start, cause.start - 200) : cause.end + 100].partition("\n")[0]
        # Python reads each such byte as a code from U+DC80 on.
        shown = re.sub("[\ud800-\udfff]", lambda code: f"\\x{ord(code[0]) & 0xFF:02x}", line)
        super().__init__(f"{shown} is not valid UTF-8, so it cannot be stored or passed on. Rename it.")


class KeyRefusedError(EdgeTunerError):
    """A server wants a key, or another key than the one that was sent."""


class LostLogError(EdgeTunerError):
    """An engine failed at once, and may have left before it wrote why. Another start may show the cause."""


class PortTakenError(EdgeTunerError):
    """Another program took an engine's port before the engine opened it."""


def suggest(unknown: str, known: Iterable[str]) -> str:
    """A sentence to follow "no such name": the nearest name if one is near, else all of them."""
    names = list(known)
    nearest = get_close_matches(unknown.lower(), names, n=1, cutoff=0.7)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."
