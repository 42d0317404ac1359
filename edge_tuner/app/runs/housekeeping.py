"""Names stored runs and deletes them. A far machine's runs are reached through their copies here."""

import os
import re
from contextlib import suppress
from pathlib import Path

from edge_tuner.results.comparisons.machines import far_host
from edge_tuner.results.folder import (
    MIRROR_FILE,
    REQUESTS_FILE,
    RUN_FILE,
    SERVICES_FOLDER,
    is_being_written,
    is_run_file,
    runs_folder,
)
from edge_tuner.results.labels import RunLabel, change_label, checked_label, label_or_problem
from edge_tuner.results.stored import is_run, read_listed_run
from edge_tuner.results.wording import placed_title, run_heading
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.storage.tunings import RECORD_FILE

_UNFINISHED_WRITE = re.compile(r"\.edge-tuner-\w+\.tmp")


def check_label(name: str, note: str, folder: Path | None = None) -> None:
    """Raises for a label that the run in this folder, or a new run, cannot have."""
    name = checked_label(name, note).name
    namesake = runs_folder() / name
    is_a_folder_name = bool(name) and Path(name).name == name and os.path.isfile(namesake / RUN_FILE)  # noqa: PTH113
    if is_a_folder_name and not (folder and namesake.samefile(folder)):
        raise BadInputError(f"{name} is the folder of another run. Choose another name.")


def label_run(folder: Path, *, name: str | None = None, note: str | None = None) -> RunLabel:
    """Gives a run a name or a note, as `change_label` does."""
    _check_is_there(folder)
    check_label(name or "", note or "", folder)
    return change_label(folder, name=name, note=note)


def deletion_question(folder: Path) -> str:
    """Returns what to ask before a run is deleted, and raises for a run that may not be."""
    _check_deletable(folder)
    try:
        info = read_listed_run(folder).info
    except BadInputError:
        # A damaged run among the user's own can go. Anywhere else, the file may be another program's.
        if folder.resolve().parent != runs_folder().resolve():
            raise
        return f"Delete the damaged run in {folder}? That cannot be undone."
    heading = run_heading(folder, label_or_problem(folder)[0])
    question = f"Delete the run {heading}?\n{placed_title(info)}\n\nThat cannot be undone."
    if (folder / MIRROR_FILE).exists():
        question += f" The original stays on {far_host(info) or 'its device'}, and is not fetched again."
    return question


def delete_run(folder: Path) -> list[Path]:
    """Deletes a run's own files, and its folder unless that holds others. Returns those others.

    A run's folder may be one that the user chose, and so hold anything. No link in it is followed.
    """
    _check_deletable(folder)
    real_folder = folder.resolve()
    try:
        _delete_own_files(real_folder)
        kept = sorted(real_folder.iterdir()) if real_folder.exists() else []
        if folder.is_symlink() and not kept:
            folder.unlink()
    except OSError as error:
        raise EdgeTunerError(f"Cannot delete {error.filename or folder}: {error.strerror}.") from None
    return kept


def deletion_outcome(folder: Path, kept: list[Path]) -> str:
    """Returns the sentence for a deletion that left these files."""
    if not kept:
        return f"Deleted the run {folder.name}."
    names = ", ".join(path.name for path in kept[:3]) + (", …" if len(kept) > 3 else "")
    return f"Deleted the run. {folder} stays, since it also holds {names}."


def _check_is_there(folder: Path) -> None:
    if not is_run(folder):
        raise BadInputError(f"The run in {folder} is no longer there.")


def _check_deletable(folder: Path) -> None:
    _check_is_there(folder)
    real_folder = folder.resolve()
    parent = real_folder.parent
    if parent.name == SERVICES_FOLDER and is_run(parent.parent):
        raise BadInputError(f"{folder} is one service of the run in {parent.parent}. Delete that run whole.")
    if (parent / RECORD_FILE).exists():
        raise BadInputError(f"{folder} is a trial of a tuning, which needs it.")
    with suppress(OSError):  # A run that has lost its requests is not being written.
        if is_being_written(real_folder):
            raise BadInputError(f"The run {folder.name} is still going on. Stop it, or wait for its end.")


def _delete_own_files(folder: Path) -> None:
    # This one goes first, since Windows refuses to delete it while the run is going on.
    (folder / REQUESTS_FILE).unlink(missing_ok=True)
    services = folder / SERVICES_FOLDER
    if services.is_dir() and not services.is_symlink():
        for service in list(services.iterdir()):
            if is_run(service) and not service.is_symlink():
                _delete_own_files(service)
        _remove_if_empty(services)
    for path in list(folder.iterdir()):
        is_own = is_run_file(path.name) or _UNFINISHED_WRITE.fullmatch(path.name)
        if is_own and path.name != RUN_FILE and (path.is_symlink() or not path.is_dir()):
            path.unlink()
    # This one goes last, so that a run whose deletion failed is still listed, and can be deleted again.
    (folder / RUN_FILE).unlink()
    _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()
