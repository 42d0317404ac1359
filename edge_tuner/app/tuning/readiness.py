"""Whether a set-up can be predicted, tuned or swept, and the form in which a search takes it."""

from msgspec.structs import replace

from edge_tuner.app.project.relevance import is_foreign
from edge_tuner.app.project.services.setup import AnySetup, planned_with
from edge_tuner.schema.project.services import require_service, with_each_service
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.search.goals import GOALS
from edge_tuner.search.tuner.space import groups_for, held_keys
from edge_tuner.tasks.table import TASKS

_NO_PIPELINE = (
    "Services are searched together only as a pipeline. "
    "Give them one, or try each service in a project of its own."
)


def is_simulated(setup: AnySetup) -> bool:
    return any(service.simulated for service in setup.services.values())


def is_for_another_device(setup: AnySetup) -> bool:
    return any(service.resolved.other_device for service in setup.services.values())


def fits(setup: AnySetup) -> bool:
    return all(service.plan.fits or service.attached for service in setup.services.values())


def why_not_predicted(setup: AnySetup) -> str:
    return _if_attached(setup, "nothing can be predicted of them")


def why_not_tuned(setup: AnySetup) -> str:
    """Returns why this set-up cannot be tuned, or nothing if it can."""
    if reason := _if_attached(setup, "there is nothing to tune") or _if_side_by_side(setup):
        return reason
    if setup.project.search.goal == "energy" and is_simulated(setup):
        return "Energy is measured and never predicted, so it takes a real engine on its own device."
    return _if_without_targets(setup) if GOALS[setup.project.search.goal].needs_targets else ""


def why_not_swept(setup: AnySetup) -> str:
    """Returns why this set-up's capacity cannot be looked for, or nothing if it can."""
    return _if_side_by_side(setup) or _if_without_targets(setup)


def _if_attached(setup: AnySetup, consequence: str) -> str:
    for name, service in setup.services.items():
        if service.attached:
            return with_service_name(name, f"Attached engines keep their own settings, so {consequence}.")
    return ""


def _if_side_by_side(setup: AnySetup) -> str:
    return _NO_PIPELINE if setup.project.services and not setup.project.pipeline else ""


def _if_without_targets(setup: AnySetup) -> str:
    targets = setup.project.targets
    if setup.project.pipeline:
        return "" if targets.voice_to_voice_ms else "Set the voice-to-voice target first."
    (service,) = setup.services.values()
    has_one = any(getattr(targets, key) for key in TASKS[service.task].targets)
    return "" if has_one else "Set at least one target first."


def groups_worth_holding(setup: AnySetup) -> set[str]:
    """Returns the names of the groups of settings that have an effect on any of the set-up's services."""
    return {
        name
        for service in setup.services.values()
        for name, group in groups_for(service.kind).items()
        if not all(is_foreign(service, key) for key in group.keys)
    }


def check_held_names(setup: AnySetup) -> None:
    """Raises BadInputError if what is to be held names a setting or a service that there is not."""
    for key in held_keys(setup.project.search.hold):
        service, dot, _ = key.rpartition(".")
        if dot:
            require_service(setup.project, service)


def without_what_ifs(setup: AnySetup) -> AnySetup:
    """Returns the set-up as real engines would run it. A simulated one keeps its what-ifs."""
    if is_simulated(setup):
        return setup
    return planned_with(
        setup, with_each_service(setup.project, lambda one: replace(one, simulation=WhatIf()))
    )
