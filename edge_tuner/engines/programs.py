"""Finds engines' programs."""

import os
import re
import shutil
import sys
from pathlib import Path

from edge_tuner.engines.inspection import Installation
from edge_tuner.kinds.kind import RealKind
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.settings import Settings


def find_installation(kind: RealKind, settings: Settings, image: str = "") -> Installation:
    """In a container if `image` or the settings name one, unless the kind's variable names a program."""
    if not (image or os.environ.get(kind.program_variable)):
        image = settings.images.get(kind.name, "")
    if image and kind.runs_in_containers:
        return Installation(kind, *_find("docker", "EDGE_TUNER_DOCKER", settings), image=check_image(image))
    path, note = _find(kind.program, kind.program_variable, settings)
    return Installation(kind, path, note, changed_ns=Path(path).stat().st_mtime_ns if path else 0)


def check_image(image: str) -> str:
    if not re.fullmatch(r"\w[\w./:@-]*", image, re.ASCII):
        raise BadInputError(f"{image!r} is not the name of a container image.")
    return image


def _find(program: str, variable: str, settings: Settings) -> tuple[str, str]:
    """Its path, and where it was found. One that the user has named is never passed over, even if wrong."""
    for origin, path in (
        (variable, os.environ.get(variable)),
        ("the settings", settings.programs.get(program)),
    ):
        if path:
            found = shutil.which(os.path.expanduser(path))  # noqa: PTH111
            return (
                (str(Path(found).absolute()), f"from {origin}")
                if found
                else ("", f"{path}, from {origin}, is not a program.")
            )
    for origin, folders in (
        ("on PATH", None),
        ("beside Edge Tuner's Python", str(Path(sys.executable).parent)),
    ):
        if found := shutil.which(program, path=folders):
            return str(Path(found).absolute()), origin
    return "", f"{program} was not found on PATH. Choose its path on the Device page, or set {variable}."
