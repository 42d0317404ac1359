"""Decides which file a project's path stands for, when the project is for a far machine."""

import os
from pathlib import Path
from typing import NamedTuple

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.parcels import model_parcel
from edge_tuner.models.formats import main_path
from edge_tuner.models.hub.cache import local_path
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.units import format_bytes

# `os.path` is used since pathlib raises for an unknown user, and where it may not look.
# ruff: noqa: PTH110, PTH111, PTH113


class Location(NamedTuple):
    reference: str  # as the machine that has it knows it
    unsent: Unsent | None = None  # None if that is the far machine
    warning: str = ""
    was_sent_before: bool = False  # in part, or in another version


def locate_model(machine: Machine, reference: str) -> Location:
    """Takes a sent copy that is up to date, then the machine's own file, then this computer's.

    It costs one call. Nothing is hashed: a copy is up to date while the sizes and times of the files hold.
    """
    here = Path(os.path.normpath(os.path.expanduser(reference)))
    if not here.is_absolute():
        return Location(reference)
    found = machine.files.whereabouts(reference, str(main_path(here)))
    copy = found.copy
    if found.has_own and not copy:
        return Location(reference, warning=_warning_of_two_files(machine, here, found.own_file_bytes))
    if not os.path.exists(here):
        return Location(copy.path if copy and copy.is_whole else reference)
    parcel = model_parcel(here)
    is_current = copy and copy.version == parcel.version
    if copy and is_current and copy.is_whole:
        return Location(copy.path)
    unsent = Unsent(
        source=parcel.source,
        title=parcel.title,
        size_bytes=parcel.size_bytes,
        arrived_bytes=copy.arrived_bytes if copy and is_current else 0,
        has_older_copy=bool(copy and copy.is_whole),
    )
    return Location(str(here), unsent, was_sent_before=copy is not None)


def locate_extra_file(machine: Machine, name: str, model_reference: str, model: ModelProfile) -> Location:
    """Does the same for a file of the extra flags. A relative name is sought here, and beside the model."""
    if Path(os.path.expanduser(name)).is_absolute():
        return locate_model(machine, name)
    weights = local_path(model) if model.hub_id else Path(os.path.expanduser(model_reference))
    folders = [Path.cwd()]
    if weights and weights.is_absolute():
        folders.append(weights if model.file and os.path.isdir(weights) else weights.parent)  # noqa: PTH112
    here = next(filter(os.path.isfile, (folder / name for folder in folders)), None)
    return locate_model(machine, str(here)) if here else Location(name)


def _warning_of_two_files(machine: Machine, here: Path, size_there: int | None) -> str:
    if size_there is None or not os.path.isfile(here) or here.stat().st_size == size_there:
        return ""
    return (
        f"{here.name} is a file of {format_bytes(size_there)} on {machine.label}, and another of "
        f"{format_bytes(here.stat().st_size)} at the same path on this computer. "
        f"The plan is for the one on {machine.label}. To use the other, rename it."
    )
