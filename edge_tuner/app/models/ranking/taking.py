"""Puts another model into a project, or the project on another device. A row is planned in the same way."""

import dataclasses
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.consent import Consent
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.example import is_example
from edge_tuner.app.project.kind_choice import choose_kind, without_foreign_image
from edge_tuner.app.project.services.selection import Selection, services_after_change
from edge_tuner.app.project.services.setup import AnySetup, planned_with, set_up_services
from edge_tuner.app.project.setup import Setup, set_up, set_up_after_change
from edge_tuner.app.project.sources import ResolvedProject, read_other_device
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.project.project import AUTO, DRAFT, OFF, Project
from edge_tuner.schema.project.services import require_service, with_service_project
from edge_tuner.schema.worker_messages import ONLY_SERVICE

# These class constants describe the traffic, and not the hardware.
_TRAFFIC_CONSTANTS = ("max_num_seqs", "max_model_len_stage0")


class Taken(NamedTuple):
    setup: AnySetup
    notes: tuple[str, ...] = ()  # a sentence on each setting that was dropped or changed on the way


def chosen_service(setup: AnySetup, service: str) -> str:
    """Returns the named service, or the language model if none is named."""
    if service:
        require_service(setup.project, service)
    return Selection.of(setup, service).service


def is_current(setup: Setup, offer: ModelOffer) -> bool:
    """Returns whether the offer is the set-up's model, by whichever name."""
    model = setup.resolved.model
    is_same_place = bool(model.location) and model.location == offer.model.location
    return not setup.attached and (offer.reference == setup.project.model or is_same_place)


def require_task(setup: AnySetup, offer: ModelOffer, service: str) -> None:
    """Raises BadInputError unless the offer does what the service does."""
    service = chosen_service(setup, service)
    task = setup.services[service].task
    if offer.model.task != task:
        whose = f"the service {service}" if service else "the project"
        raise BadInputError(
            f"The task of {offer.label} is {offer.model.task}, and that of {whose} is {task}."
        )


def take_model(
    setup: AnySetup, offer: ModelOffer, service: str = "", *, kept: Collection[str] = (), brief: bool = False
) -> Taken:
    """Returns the set-up with the offer as its model, or as one service's. It asks nothing of a machine.

    The settings whose keys are in `kept` are never dropped. `brief` is as for `make_plan`.
    Raises BadInputError for a model that the project cannot have.
    """
    service = chosen_service(setup, service)
    require_task(setup, offer, service)
    before = setup.services[service]
    if is_current(before, offer):
        return Taken(setup)
    resolved = ResolvedProject(
        before.resolved.other_device,
        offer.model,
        weights_here=offer.on_device,
        device_warnings=before.resolved.device_warnings if before.resolved.other_device else (),
    )
    project, notes = _with_model(before, offer.reference, resolved, kept)
    taken: AnySetup
    if isinstance(setup, Setup):
        taken = set_up(project, setup.host, resolved, brief=brief)
    else:
        whole = with_service_project(setup.project, service, project)
        taken = set_up_services(whole, setup.host, {**setup.resolved, service: resolved}, brief=brief)
    return Taken(_with_traffic_constants(setup, taken), notes)


def _with_model(
    before: Setup, reference: str, resolved: ResolvedProject, kept: Collection[str]
) -> tuple[Project, tuple[str, ...]]:
    """Returns the project with a kind that serves the new model, and without what was set for the old one."""
    host = before.host
    model = resolved.model
    # What the user has allowed is one model's code, and not any model's.
    may_run_code = model.needs_remote_code and Consent("models", model.location).given_in(host.settings)
    project = replace(before.project, model=reference, task=AUTO, trust_remote_code=may_run_code)
    notes = []
    if before.attached:
        project = replace(project, engine=AUTO, endpoints=())
        notes.append("It no longer attaches to a running engine, and starts its own.")
    if project.simulates in KINDS and not KINDS[project.simulates].serves(model):
        project = replace(project, simulates="")
    if project.engine in KINDS and not KINDS[project.engine].serves(model):
        best, _ = choose_kind(replace(project, engine=AUTO, image=""), host, resolved)
        project = replace(project, engine=best.name)
    project = without_foreign_image(project, host, resolved, before.kind)
    kind, _ = choose_kind(project, host, resolved)
    if kind is not before.kind:
        notes.append(f"{kind.label} serves it, in place of {before.kind.label}.")
    defaults = {key: value for key, value in _old_settings(before, kind).items() if key not in kept}
    project = edited(project, "", **defaults)
    dropped = list(defaults)
    if before.project.image and not project.image:
        dropped.append("image")
    if dropped:
        notes.append(
            f"These settings were for {before.resolved.model.name}, and are dropped: {', '.join(dropped)}."
        )
    return project, tuple(notes)


def _old_settings(before: Setup, kind: Kind) -> dict[str, str | int]:
    """Returns the default of each setting that suits only the old model. `kind` serves the new one."""
    tuning = before.project.tuning
    defaults: dict[str, str | int] = {}
    if tuning.draft_model:
        defaults["draft_model"] = ""
    if tuning.speculation == DRAFT:
        defaults["speculation"] = OFF
    if tuning.gpu_layers > 0:  # With 0, the user keeps the GPU for something else.
        defaults["gpu_layers"] = -1
    if tuning.extra_flags and (kind is not before.kind or _flags_name_files(before)):
        defaults["extra_flags"] = ""
    if before.project.speech.voice:
        defaults["voice"] = ""
    return defaults


def _flags_name_files(setup: Setup) -> bool:
    """Such a file is an adapter, a projector or a draft, and each of those belongs to one model."""
    flags = setup.plan.users_flags
    without_files = setup.kind.with_files_located(flags, lambda _name: "")
    return without_files != flags or any(setup.kind.checkpoints_named(flags))


def take_device(setup: AnySetup, device: str) -> Taken:
    """Returns the set-up on a device's profile, which this reads. Settings that it cannot have are reset."""
    profile, warnings = read_other_device(device)
    project = replace(setup.project, device=device)
    resolved = {
        name: dataclasses.replace(service.resolved, other_device=profile, device_warnings=warnings)
        for name, service in setup.services.items()
    }
    moved: AnySetup
    if isinstance(setup, Setup):
        moved = set_up_after_change(project, setup.host, resolved[ONLY_SERVICE])
    else:
        moved = services_after_change(project, setup.host, resolved)
    return Taken(_with_traffic_constants(setup, moved))


def _with_traffic_constants(before: AnySetup, after: AnySetup) -> AnySetup:
    """Gives a new hardware class the users and the context that were set for the old one.

    Another kind can bring a new class too, if only one of the two uses the GPU.
    """
    project = after.project
    for name, service in after.services.items():
        table = service.project.class_table
        old_edits = table.get(before.services[name].hardware_class, {})
        new_edits = table.get(service.hardware_class, {})
        carried = {
            key: old_edits[key] for key in _TRAFFIC_CONSTANTS if key in old_edits and key not in new_edits
        }
        if carried:
            alone = edited(service.project, service.hardware_class, **carried)
            project = with_service_project(project, name, alone) if name else alone
    return after if project is after.project else planned_with(after, project)


def without_example_engines(setup: AnySetup) -> AnySetup:
    """Returns the example with one engine, and any other project as it is.

    The example has two because its model is tiny. Two copies would halve the largest model that fits.
    """
    if not (isinstance(setup, Setup) and is_example(setup)):
        return setup
    return planned_with(setup, edited(setup.project, "", engines=1))
