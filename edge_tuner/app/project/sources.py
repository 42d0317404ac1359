"""The slow inputs of a plan, which are read once and then kept: the machine, the device and the model."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_tuner.app.project.models.unknown_layers import with_reported_layers
from edge_tuner.engines.inspection import Installation
from edge_tuner.kinds.kind import Kind, StoredModel
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.machine import Machine
from edge_tuner.models.cache import local_path, needs_only_converting, path_to_convert
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.schema.project.project import AUTO, THIS_MACHINE, Project
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.devices import find_device, read_device_with_warnings
from edge_tuner.storage.learned import Measurements
from edge_tuner.storage.settings import MachineSettings, Settings, read_settings
from edge_tuner.tasks.table import TASKS


@dataclass(frozen=True)
class Host:
    """A machine as it was last read: its hardware, the user's settings, and its engines.

    `read_host` makes it, and every `Setup` is planned against one. It is a snapshot, because a live figure
    for free memory would flicker, and would count our own running engines against the plan.
    """

    machine: Machine
    device: DeviceProfile
    settings: Settings
    installations: dict[str, Installation]  # by engine kind
    reports: dict[str, EngineReport]  # by `Installation.key`
    measurements: Measurements  # the engines' own memory, as earlier runs showed it


@dataclass(frozen=True)
class ResolvedProject:
    """What a project's names for a device and a model stand for.

    `resolve_project` reads it, which may ask Hugging Face or an engine. `set_up` reuses it until either
    name changes.
    """

    other_device: DeviceProfile | None  # None where the project is for this machine
    model: ModelProfile
    weights_here: bool
    device_warnings: tuple[str, ...] = ()  # about the file of the other device
    original_here: bool = False  # the weights of the model's `original_id`, which some kinds load instead

    def has_weights_of(self, loaded: ModelProfile) -> bool:
        """Whether the model is on this machine in the form in which a kind loads it."""
        return self.weights_here if loaded.location == self.model.location else self.original_here

    def with_weights_of(self, loaded: ModelProfile) -> "ResolvedProject":
        if loaded.location == self.model.location:
            return dataclasses.replace(self, weights_here=True)
        return dataclasses.replace(self, original_here=True)


def read_host(
    machine: Machine, device: DeviceProfile | None = None, settings: Settings | None = None
) -> Host:
    """Probes a machine and finds its engines, in one call. What is given is not read again.

    `settings` are the user's, on this machine. A far machine's own take the place of some of them.
    """
    settings = settings or read_settings()
    survey = machine.engines.survey(device, MachineSettings.of(settings) if machine.is_local else None)
    merged = survey.settings.applied_to(settings)
    return Host(machine, survey.device, merged, survey.installations, survey.reports, survey.measurements)


def is_attached(project: Project) -> bool:
    return project.engine == Running.ATTACHED.value or (project.engine == AUTO and bool(project.endpoints))


def resolve_project(project: Project) -> ResolvedProject:
    model = _read_model(project)
    weights_here = bool(model.location and (local_path(model) or needs_only_converting(model)))
    original_here = bool(model.original_id and path_to_convert(model))
    if project.device == THIS_MACHINE:
        return ResolvedProject(None, model, weights_here, (), original_here)
    device, warnings = read_device_with_warnings(find_device(project.device))
    return ResolvedProject(device, model, weights_here, warnings, original_here)


def _read_model(project: Project) -> ModelProfile:
    if project.task not in (AUTO, *TASKS):
        raise BadInputError(f"There is no task {project.task!r}. {suggest(project.task, TASKS)}")
    if is_attached(project):
        return _attached_model(project)
    if not project.model.strip():
        raise BadInputError("No model is named. `edge-tuner models` lists those on this machine.")
    return with_reported_layers(find_model(project.model, project.engine))


def find_model(reference: str, engine: str = AUTO) -> ModelProfile:
    """Returns the model of a name or a path, which may be one in an engine's own store.

    A stored model is named `KIND:NAME`. With that kind as the engine, its name alone is enough.
    """
    prefix, _, name = reference.partition(":")
    if prefix in KINDS and name:
        return _stored_model(KINDS[prefix], name)
    if Path(reference).is_absolute():
        stored = (kind.read_stored_model(reference) for kind in KINDS.values())
        return next(filter(None, stored), None) or resolve_model(reference)
    if engine in KINDS and (stored_here := KINDS[engine].read_stored_model(reference)):
        return stored_here
    return resolve_model(reference)


def stored_models() -> dict[str, list[StoredModel]]:
    """Returns the models in the engines' own stores on this machine, by the label of their kind."""
    return {kind.label: models for kind in KINDS.values() if (models := kind.stored_models())}


def _stored_model(kind: Kind, name: str) -> ModelProfile:
    if model := kind.read_stored_model(name):
        return model
    names = [stored.name for stored in kind.stored_models()]
    hint = suggest(name, names) if names else "It has stored none that can be read."
    raise BadInputError(f"{kind.label} has no model {name!r} on this machine. {hint}")


def _attached_model(project: Project) -> ModelProfile:
    """Returns the model of an attached server. If only the server knows the name, it has only a task."""
    with suppress(BadInputError):
        model = resolve_model(project.model, use_hub=False)
        if project.model and project.task in (AUTO, model.task):
            return model
    task = CHAT if project.task == AUTO else project.task
    kind = next((kind for kind in KINDS.values() if task in kind.tasks), None)
    if kind is None:
        raise BadInputError(f"No engine does the task {task}.")
    return ModelProfile(
        name=project.model or "The server's own model",
        hub_id=project.model,
        task=task,
        weights_format=next(iter(kind.formats)),
        stages=(Weights(),) * kind.stages,
    )
