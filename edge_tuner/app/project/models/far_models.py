"""Finds a project's model, and the files of its extra flags, on a far machine or else on this computer."""

from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.models import FoundModel
from edge_tuner.machine.sending.locating import locate_extra_file, locate_model
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, UnreachableError
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.plan.variant import Variant


def find_far_model(machine: Machine, reference: str, engine: str) -> FoundModel:
    """A model that only this computer has, or can look up, is read here and has `unsent` set."""
    location = locate_model(machine, reference)
    if location.unsent:
        return FoundModel(LOCAL.models.find(location.reference, engine).model, unsent=location.unsent)
    try:
        found = machine.models.find(location.reference, engine, from_home=True)
    except UnreachableError:
        raise
    except EdgeTunerError as error:
        model = _hub_model_instead(machine, reference, error)
        return _with_copy_of_hub_model(machine, model, engine, str(error))
    return replace(found, unsent=None, warning=location.warning)  # Only this computer says what it sends.


def _hub_model_instead(machine: Machine, reference: str, far_error: EdgeTunerError) -> ModelProfile:
    """Looks up on Hugging Face what the machine could not find, or raises why neither can."""
    message = f"On {machine.label}: {far_error}"
    is_bad_input = isinstance(far_error, BadInputError)
    try:
        model = LOCAL.models.find(reference).model
        if model.hub_id and not (model.folder or model.store):
            return model
    except EdgeTunerError as error:
        if not is_bad_input:  # The machine could not ask, so only this computer knows of a misspelt name.
            message += f"\nOn this computer: {error}"
            is_bad_input = isinstance(error, BadInputError)
    raise (BadInputError if is_bad_input else EdgeTunerError)(message) from None


def _with_copy_of_hub_model(machine: Machine, model: ModelProfile, engine: str, problem: str) -> FoundModel:
    """With no internet, a machine may know a model that it was sent only by the name of its file."""
    copy = machine.files.whereabouts("", model.location).copy
    if copy and copy.is_whole:
        return replace(machine.models.find(model.location, engine, from_home=True), unsent=None)
    unsent = Unsent(
        source=model.location,
        title=model.name,
        size_bytes=model.file_bytes,
        arrived_bytes=copy.arrived_bytes if copy else 0,
        hub_problem=problem,
    )
    return FoundModel(model, unsent=unsent)


def read_far_files(
    machine: Machine, ggufs: list[str], checkpoints: list[str], model_reference: str, model: ModelProfile
) -> NamedFiles:
    locations = {name: locate_extra_file(machine, name, model_reference, model) for name in ggufs}
    asked = {name: name if place.unsent else place.reference for name, place in locations.items()}
    there = machine.models.read_named(list(asked.values()), checkpoints, model, from_home=True)
    found = {name: there.ggufs[asked[name]] for name in ggufs}
    unsent = []
    for name, place in locations.items():
        # Under a relative name the machine may have a file of its own, or an outdated copy.
        if place.unsent and (place.was_sent_before or not found[name]):
            found[name] = LOCAL.models.read_named([place.reference], [], model).ggufs[place.reference]
            unsent.append(place.unsent)
    return NamedFiles(found, there.checkpoints, tuple(unsent))


def variants_for(machine: Machine, reference: str) -> list[Variant]:
    """Asks from this computer first, since a machine with no internet would list only those in its cache."""
    if not machine.is_local:
        with suppress(EdgeTunerError):
            return LOCAL.models.variants(reference)
    return machine.models.variants(reference)
