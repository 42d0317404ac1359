"""Finds the model of a name or a path on this machine, with the help of its engines."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.engines.layer_reports import reported_layers
from edge_tuner.engines.programs import find_installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS, kinds_serving
from edge_tuner.models.hub.cache import local_path
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.schema.project.project import AUTO
from edge_tuner.storage.settings import read_settings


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


def _stored_model(kind: Kind, name: str) -> ModelProfile:
    if model := kind.read_stored_model(name):
        return model
    names = [stored.name for stored in kind.stored_models()]
    hint = suggest(name, names) if names else "It has stored none that can be read."
    raise BadInputError(f"{kind.label} has no model {name!r} on this machine. {hint}")


def attached_model(reference: str, task: str) -> ModelProfile:
    """Returns the model of an attached server. If only the server knows the name, it has only a task."""
    with suppress(BadInputError):
        model = resolve_model(reference, use_hub=False)
        if reference and task in (AUTO, model.task):
            return model
    task = CHAT if task == AUTO else task
    kind = next((kind for kind in KINDS.values() if task in kind.tasks), None)
    if kind is None:
        raise BadInputError(f"No engine does the task {task}.")
    return ModelProfile(
        name=reference or "The server's own model",
        hub_id=reference,
        task=task,
        weights_format=next(iter(kind.formats)),
        stages=(Weights(),) * kind.stages,
    )


def with_reported_layers(model: ModelProfile, *, may_ask: bool = True) -> ModelProfile:
    """Returns the model unchanged unless its cache is unknown, its file is here and an engine describes it.

    Layers are facts of the model, so the answer also holds for another device and another kind of engine.
    Asking takes seconds, so a list of many models takes only the answers that are kept, with `may_ask` off.
    """
    path = local_path(model) if model.unknown_cache and model.location else None
    if path is None:
        return model
    for kind in kinds_serving(model):
        installation = find_installation(kind, read_settings(), any_image=False)
        if layers := reported_layers(installation, path, may_ask=may_ask):
            return replace(model, layers=layers, unknown_cache="", layers_told_by=kind.label)
    return model
