"""The files that a project's extra flags name, so that a plan can count them."""

from collections.abc import Mapping
from typing import NamedTuple

from edge_tuner.app.machines.memory import asked_or_recalled
from edge_tuner.app.project.models.far_models import read_far_files
from edge_tuner.app.project.sources import ResolvedProject
from edge_tuner.kinds.kind import Kind
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import UnreachableError
from edge_tuner.schema.plan.extra_file import ExtraFile, FoundFile, NamedFiles
from edge_tuner.schema.plan.model import ModelProfile

UNREAD = ExtraFile(problem="It has not been read yet.")


class FlagsWithFiles(NamedTuple):
    flags: tuple[str, ...]
    files: Mapping[str, ExtraFile]  # by the name that each has in `flags`


def with_known_files(
    kind: Kind, flags: tuple[str, ...], resolved: ResolvedProject, machine: Machine
) -> FlagsWithFiles:
    """Looks up each file that the flags name among those that have been read. Any other is `UNREAD`.

    An engine runs in a folder of its own, so it is given the file's whole path. For a device that is only
    a profile, the flags stay as they were typed.
    """
    known = resolved.named_files
    files = {name: known.checkpoints.get(name, UNREAD) for name in kind.checkpoints_named(flags)}

    def locate(name: str) -> str:
        found = known.ggufs.get(name, FoundFile(name, UNREAD))
        if found is None:
            files[name] = ExtraFile(problem=f"There is no file {name} on {machine.label}.")
            return name
        name_for_engine = name if resolved.other_device else found.path
        files[name_for_engine] = found.header
        return name_for_engine

    return FlagsWithFiles(kind.with_files_located(flags, locate), files)


def read_named_files(
    kind: Kind, flags: tuple[str, ...], model_reference: str, model: ModelProfile, machine: Machine
) -> NamedFiles:
    """Asks the machine for the files that the flags name, unless they name none."""
    ggufs: list[str] = []

    def note(name: str) -> str:
        ggufs.append(name)
        return name

    kind.with_files_located(flags, note)
    checkpoints = list(kind.checkpoints_named(flags))
    if not (ggufs or checkpoints):
        return NamedFiles()
    if machine.is_local:
        return machine.models.read_named(ggufs, checkpoints, model)
    try:
        return asked_or_recalled(
            machine,
            f"files {ggufs} {checkpoints} {model.location}",
            NamedFiles,
            lambda: read_far_files(machine, ggufs, checkpoints, model_reference, model),
        )
    except UnreachableError:
        unknown = ExtraFile(problem=f"It cannot be read while {machine.label} cannot be reached.")
        found: dict[str, FoundFile | None] = {name: FoundFile(name, unknown) for name in ggufs}
        return NamedFiles(found, dict.fromkeys(checkpoints, unknown))
