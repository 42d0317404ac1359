"""Reads an export as a user would."""

import gzip


def launch_line(path):
    return next(line for line in path.read_text().splitlines() if " serve " in line).lstrip("# ")


def all_text(folder):
    """Returns the text of every file at any depth, packed ones included."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    unpacked = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files
    )
    return b"".join(unpacked).decode()
