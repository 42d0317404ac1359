"""Decides which file a project's path stands for, when the project is for a far machine."""

import os
from pathlib import Path
from typing import NamedTuple

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import Parcel
from edge_tuner.machine.sending.parcels import model_parcel
from edge_tuner.models.formats import main_path
from edge_tuner.schema.units import format_bytes


class Unsent(NamedTuple):
    """Something that a run needs, and that only this computer has or can fetch."""

    source: str  # a path of this computer, or a model's name on Hugging Face
    title: str
    size_bytes: int
    arrived_bytes: int = 0
    has_older_copy: bool = False


class Location(NamedTuple):
    reference: str  # as the machine that has it knows it
    unsent: Unsent | None = None  # None if that is the far machine
    warning: str = ""


def locate_model(machine: Machine, reference: str) -> Location:
    """Takes a sent copy that is up to date, then the machine's own file, then this computer's.

    It costs one call. Nothing is hashed: a copy is up to date while the sizes and times of the files hold.
    """
    if machine.is_local or not Path(reference).is_absolute():
        return Location(reference)
    found = machine.files.whereabouts(reference, str(main_path(Path(os.path.normpath(reference)))))
    copy = found.copy
    if found.has_own and not copy:
        return Location(reference, warning=_warning_of_two_files(machine, reference, found.own_file_bytes))
    if not os.path.exists(reference):  # noqa: PTH110 (pathlib raises where it may not look)
        return Location(copy.path if copy and copy.is_whole else reference)
    parcel = model_parcel(Path(reference))
    if copy is None:
        return Location(reference, _unsent(parcel))
    if copy.version != parcel.version:
        return Location(reference, _unsent(parcel)._replace(has_older_copy=copy.is_whole))
    if not copy.is_whole:
        return Location(reference, _unsent(parcel)._replace(arrived_bytes=copy.arrived_bytes))
    return Location(copy.path)


def _unsent(parcel: Parcel) -> Unsent:
    return Unsent(parcel.source, parcel.title, parcel.size_bytes)


def _warning_of_two_files(machine: Machine, path: str, size_there: int | None) -> str:
    if size_there is None or not os.path.isfile(path):  # noqa: PTH113
        return ""
    size_here = Path(path).stat().st_size
    if size_here == size_there:
        return ""
    return (
        f"{path} is a file of {format_bytes(size_there)} on {machine.label}, and another of "
        f"{format_bytes(size_here)} on this computer. The plan is for the one on {machine.label}. "
        "To use the other, rename it."
    )
