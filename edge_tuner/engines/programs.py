"""Finds engines' programs."""

import os
import shutil
from pathlib import Path

from edge_tuner.installers.programs import ProgramLocation, find_docker, named_program, search_for_program
from edge_tuner.installers.store import read_receipt
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import check_image
from edge_tuner.storage.settings import Settings


def find_installation(
    kind: Kind, settings: Settings, image: str = "", *, any_image: bool = True
) -> Installation:
    """Returns the engine that the user has named, else the one that we installed, else what a search finds.

    Without `any_image`, no image is considered but the one that is given.
    """
    if any_image and not image and not variable_in_force(kind):
        image = settings.images.get(kind.name, "")
    location = _named_location(kind, settings)
    if not image and not location:
        receipt = read_receipt(kind.name)
        if receipt and (any_image or not receipt.image):
            image = receipt.image
            location = ProgramLocation(str(receipt.path), "installed by Edge Tuner")
    if image and kind.runs_in_containers:
        docker = find_docker(settings)
        return Installation(kind, docker.path, docker.note, image=check_image(image))
    location = location or _searched_location(kind)
    if location:
        return installation_at(kind, location.path, location.note)
    advice = f"Install an engine ({kind.setup_command})" if kind.installable else "Install it"
    return Installation(
        kind, "", f"{kind.program} was not found. {advice}, or choose its path on the Device page."
    )


def variable_in_force(kind: Kind) -> str:
    """Returns the name of the environment variable that now says where a kind's program is, or nothing."""
    own = [kind.add_on.variable] if kind.add_on else []
    return next((name for name in (*own, kind.program_variable) if os.environ.get(name)), "")


def _named_location(kind: Kind, settings: Settings) -> ProgramLocation | None:
    """What is named for an add-on comes before what is named for the program that it is added to."""
    own = named_program(kind.add_on.program, kind.add_on.variable, settings) if kind.add_on else None
    if own and own.path:
        return _in_same_environment(own, kind.program)
    return own or named_program(kind.program, kind.program_variable, settings)


def _searched_location(kind: Kind) -> ProgramLocation | None:
    """An environment that has the kind's add-on comes before any that has only the program."""
    if kind.add_on and (found := search_for_program(kind.add_on.program, kind.program_folders)):
        return _in_same_environment(found, kind.program)
    return search_for_program(kind.program, kind.program_folders)


def _in_same_environment(location: ProgramLocation, program: str) -> ProgramLocation:
    beside = shutil.which(str(Path(location.path).resolve().with_name(program)))
    return location._replace(path=beside) if beside else location


def installation_at(kind: Kind, path: str, note: str) -> Installation:
    changed_ns = Path(path).stat().st_mtime_ns if path else 0
    return Installation(kind, path, note, changed_ns=changed_ns)
