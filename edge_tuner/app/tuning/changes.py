"""Applies a search's changes to a project, whether it has one model or several services."""

import dataclasses
from collections.abc import Iterable

from msgspec.structs import replace

from edge_tuner.app.project.edits import current_value, edited
from edge_tuner.app.project.relevance import why_unused
from edge_tuner.app.project.services.edits import edited_services, split_key
from edge_tuner.app.project.services.setup import AnySetup, set_up_services
from edge_tuner.app.project.setup import Setup, set_up
from edge_tuner.kinds.settings import ALL_TUNABLES
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.services import (
    SHARED_KEYS,
    service_project,
    service_projects,
    with_service_project,
)
from edge_tuner.schema.project.tunables import Value
from edge_tuner.schema.run.quality import SearchedFile
from edge_tuner.schema.run.trials import MODEL_KEY, Changes
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.rig import key_of


def with_changes(setup: AnySetup, changes: Changes) -> Project:
    tunables = {key: value for key, value in changes.items() if not _names_a_model(key)}
    if isinstance(setup, Setup):
        project = edited(setup.project, setup.hardware_class, **tunables)
        return replace(project, model=str(changes.get(MODEL_KEY, project.model)))
    project = edited_services(setup, tunables)
    services = {
        name: replace(service, model=str(changes.get(key_of(name, MODEL_KEY), service.model)))
        for name, service in project.services.items()
    }
    return replace(project, services=services)


def planned_with_models(setup: AnySetup, project: Project, files: Iterable[SearchedFile]) -> AnySetup:
    """Plans an edited project, whose services may have taken some of these files. It asks no machine."""
    projects = service_projects(project)
    resolved = {name: service.resolved for name, service in setup.services.items()}
    for file in files:
        name = file.service
        if file.reference == projects[name].model != setup.services[name].project.model:
            resolved[name] = dataclasses.replace(
                resolved[name], model=file.model, weights_here=True, unsent_model=None
            )
    if project.services:
        return set_up_services(project, setup.host, resolved)
    return set_up(project, setup.host, resolved[ONLY_SERVICE])


def _names_a_model(key: str) -> bool:
    return key.rpartition(".")[2] == MODEL_KEY


def is_a_change(setup: AnySetup, key: str, value: Value) -> bool:
    service, own_key = _service_and_key(setup, key)
    if own_key == MODEL_KEY:
        return value != service.project.model
    return value != current_value(service.project, service.hardware_class, own_key)


def has_effect(setup: AnySetup, key: str) -> bool:
    return key in SHARED_KEYS or _names_a_model(key) or not why_unused(*_service_and_key(setup, key))


def _service_and_key(setup: AnySetup, key: str) -> tuple[Setup, str]:
    """Any service stands for all of them where the key names none."""
    name, own_key = split_key(setup.project, key)
    services = setup.services
    return services.get(name) or next(iter(services.values())), own_key


def with_settings_of(tuned: Project, project: Project) -> Project:
    """Returns the project with the tuned one's models and engine settings. Both have the same services."""
    for name in project.services:
        service = with_settings_of(service_project(tuned, name), service_project(project, name))
        project = with_service_project(project, name, service)
    if project.services:
        return project
    sections = "model", "tuning", "engine_settings", "class_table", "routing", "sharing"
    return replace(project, **{section: getattr(tuned, section) for section in sections})


def differences(setup: AnySetup, before: Project, after: Project) -> dict[str, Value]:
    """Returns the keys in which two projects with the set-up's services differ, with the later values."""
    found: dict[str, Value] = {}
    for name, service in setup.services.items():
        old = service_projects(before)[name]
        new = service_projects(after)[name]
        if new.model != old.model:
            found[key_of(name, MODEL_KEY)] = new.model
        for key in ALL_TUNABLES:
            value = current_value(new, service.hardware_class, key)
            if value != current_value(old, service.hardware_class, key):
                found[key if key in SHARED_KEYS else key_of(name, key)] = value
    return found
