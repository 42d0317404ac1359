"""Sends a far machine the models that a project needs and that the machine lacks."""

from collections.abc import Callable
from pathlib import Path

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.sending.parcels import hub_parcel, model_parcel
from edge_tuner.machine.sending.sender import send
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.units import format_bytes

Wanted = list[tuple[Setup, Unsent]]  # each with the service that needs it


def needed(whole: AnySetup) -> Wanted:
    """Returns what must be sent before a run, each file once."""
    started = (setup for setup in whole.services.values() if setup.starts_real_engines)
    by_source = {unsent.source: (setup, unsent) for setup in started for unsent in setup.resolved.unsent}
    return list(by_source.values())


def sendable(setup: Setup) -> Wanted:
    """Returns all that the device lacks for one service, even a model that it could download itself."""
    if setup.host.machine.is_local or setup.attached:
        return []
    lacking = setup.resolved.unsent
    model = setup.plan.model
    if model.hub_id and not (setup.weights_here or setup.resolved.unsent_model):
        lacking = (Unsent(source=model.location, title=model.name, size_bytes=model.file_bytes), *lacking)
    return [(setup, unsent) for unsent in lacking]


def size_to_send(wanted: Wanted) -> str:
    return format_bytes(sum(max(0, unsent.size_bytes - unsent.arrived_bytes) for _, unsent in wanted))


def send_models(wanted: Wanted, *, on_progress: OnProgress, cancelled: Callable[[], bool]) -> list[str]:
    """Blocks until all has arrived, and returns sentences on what had to be sent again.

    The project must then be read again, for its paths to stand for the copies.
    """
    notes: list[str] = []
    for setup, unsent in wanted:
        if Path(unsent.source).is_absolute():
            parcel = model_parcel(Path(unsent.source))
        else:
            # The plan's model is the device's word, which must not choose among this computer's files.
            model = setup.kind.as_loaded(LOCAL.models.find(setup.project.model).model)
            parcel = hub_parcel(model, on_progress=on_progress, cancelled=cancelled)
        notes += send(setup.host.machine, parcel, on_progress=on_progress, cancelled=cancelled).notes
    return notes
