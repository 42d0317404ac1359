"""Finds the folders that LM Studio keeps models in, by the rules of its own `lms` program."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import MIB
from edge_tuner.storage.files.text import read_text

# `os.path` is used since pathlib raises for an unknown user, and where it may not look.
# ruff: noqa: PTH111, PTH112, PTH113

_USUAL_HOMES = ("~/.lmstudio", "~/.cache/lm-studio")  # the second is that of older releases
_HOME_POINTER = "~/.lmstudio-home-pointer"


def lm_studio_folders() -> list[Path]:
    """Returns those that exist. The usual ones count too, since moving the folder leaves the models there."""
    named = (os.environ.get("LMSTUDIO_HOME", ""), _text_of(_expanded(_HOME_POINTER)).strip())
    homes = [_expanded(home) for home in (*named, *_USUAL_HOMES) if home]
    moved = [_downloads_folder(folder / "settings.json") for folder in (*homes, _app_data() / "LM Studio")]
    folders = [*map(_expanded, filter(None, moved)), *(home / "models" for home in homes)]
    return [folder for folder in dict.fromkeys(folders) if folder.is_absolute() and os.path.isdir(folder)]


def _downloads_folder(settings: Path) -> str:
    try:
        folder = json.loads(_text_of(settings)).get("downloadsFolder")
    except (ValueError, AttributeError, RecursionError):
        return ""
    return folder if isinstance(folder, str) else ""


def _app_data() -> Path:
    if sys.platform == "win32":
        return _expanded(os.environ.get("APPDATA") or "~/AppData/Roaming")
    if sys.platform == "darwin":
        return _expanded("~/Library/Application Support")
    return _expanded(os.environ.get("XDG_CONFIG_HOME") or "~/.config")


def _text_of(path: Path) -> str:
    with suppress(OSError, BadInputError):
        if os.path.isfile(path) and path.stat().st_size <= MIB:
            return read_text(path)
    return ""


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))
