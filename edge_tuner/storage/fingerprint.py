"""Names this very code, so that a laptop and a device can tell whether they run the same.

A release's number cannot: a checkout carries that of the last release. Nor can a number for the protocol,
since calls are derived from signatures, and the device plans with the same rules as the window.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

from edge_tuner.storage.places import PACKAGE, bundled

# A copy that is made for a device carries its fingerprint, which spares a slow disk from reading it all.
STAMP = "bundled/fingerprint"

_BUNDLED_SUFFIXES = (".css", ".json", ".py", ".ttf", ".txt", ".yaml")  # and so nothing that an editor leaves


@functools.cache
def fingerprint() -> str:
    """Returns 16 hexadecimal digits, which are the same for a checkout and for all that is built from it."""
    stamp = PACKAGE / STAMP
    return stamp.read_text(encoding="ascii") if stamp.is_file() else fingerprint_of(headless_files())


def headless_files() -> dict[str, bytes]:
    """Returns all of the app but its window and its manual, by each file's place in an installed package."""
    paths = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("[!.]*.py")}
    for folder in ("profiles", "resources"):
        for path in bundled(folder).rglob("[!.]*"):
            if path.suffix in _BUNDLED_SUFFIXES:
                paths[f"bundled/{path.relative_to(bundled('')).as_posix()}"] = path
    return {name: _content(path) for name, path in paths.items() if not name.startswith("gui/")}


def fingerprint_of(files: Mapping[str, bytes]) -> str:
    import hashlib  # It loads OpenSSL, which a stamped copy's relay does without.

    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:16]


def _content(path: Path) -> bytes:
    """Git on Windows may change the ends of lines, which makes no other version."""
    content = path.read_bytes()
    return content if path.suffix == ".ttf" else content.replace(b"\r\n", b"\n")
