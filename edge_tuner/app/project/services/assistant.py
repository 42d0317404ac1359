"""The voice assistant that File → New offers, and the services that can be added to any project."""

from collections.abc import Mapping

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.project.services.setup import (
    TURN_TASKS,
    ServicesSetup,
    replanned,
    resolve_services,
    set_up_services,
)
from edge_tuner.app.project.setup import with_engine
from edge_tuner.app.project.sources import Host
from edge_tuner.schema.plan.model import CHAT, TRANSCRIBE
from edge_tuner.schema.project.assistant import with_turn_defaults
from edge_tuner.schema.project.project import Project, Service
from edge_tuner.schema.project.services import service_project, with_each_service, with_service_project
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import read_project

_SMALLER_CHAT_MODEL = "qwen2.5-0.5b-instruct-q4_k_m"


def assistant_setup(host: Host, device: str) -> ServicesSetup:
    """Returns the assistant for a device, with a smaller language model if the usual one leaves no headroom.

    It is on real engines if all three are installed, and otherwise simulated, so that Run always works.
    """
    host = host_for(device, host)
    project = replace(_assistant_project(), device=device)
    setup = set_up_services(project, host, resolve_services(project, host.machine))
    listener, _ = usual_service(TRANSCRIBE)
    # A kind that is not made for listening is taken only for lack of one that is, and needs gigabytes more.
    if (setup.tight or not setup.fits) and TRANSCRIBE not in setup.services[listener].kind.tasks:
        project = simulated(project)
        setup = replanned(setup, project)
    if setup.tight or not setup.fits:
        name, _ = usual_service(CHAT)
        smaller = replace(project.services[name], model=_SMALLER_CHAT_MODEL)
        project = replace(project, services={**project.services, name: smaller})
        setup = set_up_services(project, host, resolve_services(project, host.machine))
    is_partly_real = len({service.running for service in setup.services.values()}) > 1
    return replanned(setup, simulated(project)) if is_partly_real else setup


def simulated(project: Project) -> Project:
    """Returns the project with every service on the simulated engine."""
    return with_each_service(project, lambda alone: with_engine(alone, Running.SIMULATED.value))


def on_engines(project: Project, engines: Mapping[str, str]) -> Project:
    """Returns the project with the named services on these engines."""
    for name, engine in engines.items():
        project = with_service_project(project, name, with_engine(service_project(project, name), engine))
    return project


def usual_service(task: str) -> tuple[str, Service]:
    """Returns the name and the settings of the assistant's service for a task."""
    project = _assistant_project()
    name = project.pipeline[TURN_TASKS.index(task)]
    return name, project.services[name]


def _assistant_project() -> Project:
    project = read_project(bundled("profiles/projects/voice-assistant.yaml"))
    return replace(project, workload=with_turn_defaults(project.workload, (), is_a_folder=False))
