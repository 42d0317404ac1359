"""Frees a plan of the paths of the machine that it was made on, and refuses one that holds a key."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath

import msgspec
from msgspec.structs import replace

from edge_tuner.deploy.description.launches import WORK_FOLDER
from edge_tuner.deploy.description.shipment import ProvidedFile
from edge_tuner.deploy.mounts import absolute_paths_in, names_relative_file, paths_in
from edge_tuner.kinds.extra_flags import flag_names
from edge_tuner.models.formats import files_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Plan

_SECRET_FLAG = re.compile(r"--(.*-)?(token|api-key|password|secret)")
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{20,}")
_USERS_FOLDERS = re.compile(r"/(home|Users|root)/|[A-Za-z]:\\")
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")


class ProvidedFiles:
    """Gives each local file of a set-up a place in one folder of the device."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._origins: dict[str, str] = {}  # by their names in the folder

    @property
    def files(self) -> tuple[ProvidedFile, ...]:
        return tuple(ProvidedFile(name=name, origin=origin) for name, origin in self._origins.items())

    def place(self, origin: str) -> str:
        """Returns the device's path for a file or a folder. It keeps its name, unless another has that."""
        own_name = PureWindowsPath(origin).name or "files"  # which splits at either kind of slash
        folder = PurePosixPath()
        while self._origins.get(str(folder / own_name), origin) != origin:
            folder /= "other"
        for part in files_of(own_name):
            is_main = part == own_name
            self._origins[str(folder / part)] = origin if is_main else origin.removesuffix(own_name) + part
        return f"{self.folder}/{folder / own_name}"


def portable_plan(plan: Plan, provided: ProvidedFiles, *, read_disk: bool) -> Plan:
    """Returns the plan with each local file at its place on the device, which it notes in `provided`.

    Warnings and remedies are left out. They are for whoever plans, and may name any path.
    """
    _require_no_key(plan.extra_flags)
    moved: dict[str, str] = {}
    model = plan.model
    if model.folder:
        moved[model.location] = provided.place(model.location)
        model = _model_at(model, moved[model.location])
    flags = []
    for word in plan.extra_flags:
        paths = _places_for(word, provided, read_disk=read_disk)
        flags.append(_replacing(paths)(word))
        moved |= {path: place for path, place in paths.items() if place != path}
    _require_no_home(flags, provided.folder)
    explained = replace(plan, warnings=(), remedies=(), headroom_remedies=())
    texts = _with_texts(msgspec.to_builtins(explained), _replacing(moved))
    return replace(msgspec.convert(texts, Plan), device=plan.device, model=model, extra_flags=tuple(flags))


def _require_no_key(flags: tuple[str, ...]) -> None:
    secret_flags = [name for name in flag_names(flags) if _SECRET_FLAG.fullmatch(name)]
    if secret_flags or any(map(_HUB_TOKEN.search, flags)):
        what = secret_flags[0] if secret_flags else "a Hugging Face token"
        raise BadInputError(f"The extra flags have {what}, and an export may hold no key. Take it out.")


def _require_no_home(flags: list[str], provided_folder: str) -> None:
    """Catches a path that could not be moved, since it is within a URL or a longer text."""
    home = Path.home()
    in_home = re.compile(rf"(?<![\w.-]){re.escape(f'{home}{os.sep}')}")
    for word in flags if home.name else ():
        if in_home.search(word.replace(provided_folder, "provided")):
            raise BadInputError(
                f"The extra flags have {word!r}, and an export may hold no path of this computer. "
                "Give the path as a word of its own, or take it out."
            )


def _model_at(model: ModelProfile, place: str) -> ModelProfile:
    if not model.file:
        return replace(model, folder=place)
    folder, _, file = place.rpartition("/")
    return replace(model, folder=folder, file=file)


def _places_for(word: str, provided: ProvidedFiles, *, read_disk: bool) -> dict[str, str]:
    """Returns the device's path for each local one in a word of the extra flags."""
    read = paths_in(word, read_disk=read_disk)
    if not absolute_paths_in(word) and names_relative_file(word, read_disk=read_disk):
        read = [word.partition("=")[2] if word.startswith("-") else word]
    places = {path: provided.place(path) for path in read}
    for path in absolute_paths_in(word):
        is_part_of_one = any(path in whole for whole in read)
        if not is_part_of_one and _is_of_this_machine(path, read_disk=read_disk):
            # A file that is not here is one for the engine to write, such as a log.
            places[path] = (
                f"{WORK_FOLDER}/{PureWindowsPath(path).name}" if read_disk else provided.place(path)
            )
    return places


def _is_of_this_machine(path: str, *, read_disk: bool) -> bool:
    """Tells the path of a file that has yet to be made from a text such as the route `/api/v1`."""
    if _USERS_FOLDERS.match(path):
        return True
    if not read_disk or path.startswith(_KERNEL_FOLDERS):
        return False
    return any(os.path.isdir(parent) for parent in Path(path).parents if parent.name)  # noqa: PTH112


def _replacing(replacements: dict[str, str]) -> Callable[[str], str]:
    """Returns a function that makes all replacements in one pass, so that none is made within another."""
    if not replacements:
        return str
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda match: replacements[match[0]], text)


def _with_texts(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {key: _with_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
