"""Asks the project's machine for what an export needs of it, and makes do when that machine is off."""

from contextlib import suppress
from pathlib import PurePosixPath

from edge_tuner.app.project.setup import Setup
from edge_tuner.deploy.native import native_files
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import UnreachableError
from edge_tuner.schema.run.audio import Recording


def engine_files(setup: Setup, names: list[str]) -> list[str]:
    """Returns the text of each engine's file, given what each will be called."""
    try:
        return setup.host.machine.exports.native_files(setup.plan, setup.specs(), names)
    except UnreachableError:
        return native_files(setup.plan, setup.specs(), names, read_disk=False)


def pinned_revision(setup: Setup, *, ask_hub: bool) -> str:
    """Returns the commit of the model that the machine has, or else the one that this machine finds."""
    machine = setup.host.machine
    model = setup.plan.model
    if not machine.is_local and setup.weights_here:
        with suppress(UnreachableError):
            if revision := machine.exports.revision(model, ask_hub=False):
                return revision
    return LOCAL.exports.revision(model, ask_hub=ask_hub)


def weights_fingerprint(setup: Setup) -> str:
    """Returns nothing where the machine lacks the model, or a copy of it would not be known by this."""
    model = setup.plan.model
    # A copy of a whole repository leaves files out, and that of a converted model has other ones.
    if setup.attached or model.is_converted or not (model.file or model.folder):
        return ""
    try:
        return setup.host.machine.exports.weights_fingerprint(model)
    except UnreachableError:
        return ""


def spoken_texts(machine: Machine, texts: list[str]) -> dict[str, Recording]:
    """Returns the recording of each text that has been spoken for a run on the machine, or else here."""
    with suppress(UnreachableError):
        if spoken := machine.exports.spoken(texts):
            return spoken
    return LOCAL.exports.spoken(texts)


def folder_to_add_to_path(setup: Setup) -> str:
    """Returns where the engine's program is, unless an exported launch line will find it by itself."""
    program = setup.installation.program
    if not program or setup.installation.image or setup.resolved.other_device:
        return ""
    try:
        return setup.host.machine.exports.folder_to_add_to_path(setup.kind.program, program)
    except UnreachableError:
        return str(PurePosixPath(program).parent)


def command_on_device(machine: Machine) -> str:
    try:
        return machine.exports.own_command()
    except UnreachableError:
        return "edge-tuner"
