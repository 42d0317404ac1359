"""Reads an export as a user would."""


def launch_line(path):
    return next(line for line in path.read_text().splitlines() if " serve " in line).lstrip("# ")
