"""The name and the note that a user gives a run.

They have a file of their own, so that what was measured is never written again.
"""

import os
import unicodedata
from pathlib import Path

from msgspec import Struct, to_builtins

from edge_tuner.results.folder import LABEL_FILE
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import FORMAT, read_document, to_json

LONGEST_NAME = 80
LONGEST_NOTE = 2000


class RunLabel(Struct, frozen=True):
    """Both are the user's own text, and either may be empty."""

    name: str = ""
    note: str = ""


def checked_label(name: str, note: str) -> RunLabel:
    """Returns the label as it is stored: the name on one line, and neither with control characters."""
    for what, text, longest in (("name", name, LONGEST_NAME), ("note", note, LONGEST_NOTE)):
        if (length := len(text.strip())) > longest:
            raise BadInputError(f"A run's {what} has at most {longest:,} characters. This has {length:,}.")
        if any(unicodedata.category(char) == "Cs" for char in text):
            raise BadInputError(f"This {what} is not valid UTF-8, so it cannot be stored.")
    lines = (_without_controls(line).rstrip() for line in note.splitlines())
    return RunLabel(" ".join(_without_controls(name).split()), "\n".join(lines).strip())


def _without_controls(text: str) -> str:
    return "".join(" " if unicodedata.category(char) == "Cc" else char for char in text)


def read_label(folder: Path) -> RunLabel:
    """Returns an empty label for a run that has none, and raises for one that cannot be read."""
    path = folder / LABEL_FILE
    if not os.path.lexists(path):
        return RunLabel()
    document = read_document(path)
    stored = document.convert(RunLabel)
    try:
        return checked_label(stored.name, stored.note)
    except BadInputError as error:
        raise document.error((), error) from None


def label_or_problem(folder: Path) -> tuple[RunLabel, str]:
    """Returns the label, or else an empty one and what is wrong. No label keeps its run from opening."""
    try:
        return read_label(folder), ""
    except BadInputError as error:
        return RunLabel(), f"{error} Mend or delete that file, which holds only the run's name and note."


def change_label(folder: Path, *, name: str | None = None, note: str | None = None) -> RunLabel:
    """Stores what is given, keeps the rest, and returns the new label. An empty text removes the old one."""
    before, problem = label_or_problem(folder)
    if problem:
        raise BadInputError(problem)
    label = checked_label(before.name if name is None else name, before.note if note is None else note)
    if label != before:
        write_files({folder / LABEL_FILE: to_json({"format": FORMAT, **to_builtins(label)})})
    return label
