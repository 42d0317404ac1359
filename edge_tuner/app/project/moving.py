"""Puts a project on another machine, where every model has to be read again."""

from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.example import example_on_device, example_setup, is_example
from edge_tuner.app.project.services.assistant import usual_service
from edge_tuner.app.project.services.selection import services_after_change
from edge_tuner.app.project.services.setup import AnySetup, resolve_service
from edge_tuner.app.project.setup import Setup, set_up_after_change
from edge_tuner.app.project.sources import Host, read_other_device, resolve_project
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.project.services import service_project, with_service_project
from edge_tuner.schema.worker_messages import ONLY_SERVICE


class MovedProject(NamedTuple):
    setup: AnySetup
    notes: list[str]  # about models that the machine lacks


def moved(before: AnySetup, device: str, host: Host, *, is_saved: bool) -> MovedProject:
    """Returns the project on `device`, whose host is given. This may take long.

    The unsaved example becomes that machine's example. A model that the machine lacks gives way to a bundled
    one, since the user could otherwise not get there to choose another.
    """
    read_other_device(device)  # Otherwise a model would take the blame for a bad profile.
    if isinstance(before, Setup) and not is_saved and is_example(before):
        return MovedProject(_example_on(device, host), [])
    project = replace(before.project, device=device)
    resolved = {}
    notes = []
    for name, setup in before.services.items():
        alone = service_project(project, name) if project.services else project
        try:
            resolved[name] = resolve_service(project, name, alone, host.machine)
        except BadInputError as error:
            alone = replace(
                alone, model=usual_service(setup.task)[1].model, task=AUTO, trust_remote_code=False
            )
            project = with_service_project(project, name, alone) if project.services else alone
            resolved[name] = resolve_service(project, name, alone, host.machine)
            notes.append(f"{error} {resolved[name].model.name} has taken its place.")
    if project.services:
        return MovedProject(services_after_change(project, host, resolved), notes)
    return MovedProject(set_up_after_change(project, host, resolved[ONLY_SERVICE]), notes)


def _example_on(device: str, host: Host) -> Setup:
    example = example_setup(host)
    if device == example.project.device:
        return example
    project = replace(example.project, device=device)
    on_profile = set_up_after_change(project, host, resolve_project(project, host.machine))
    return example_on_device(example, on_profile)
