"""The warnings and refusals of a plan, as every command that plans gives them."""

from collections.abc import Iterable

from edge_tuner.app.project.services.remedies import services_remedies
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.services.verdict import (
    services_misfit_message,
    services_warnings,
)
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import (
    Blocker,
    Fix,
    misfit_message,
    remote_code_blocker,
)
from edge_tuner.cli.output import tell
from edge_tuner.schema.errors import BadInputError, DoesNotFitError, EdgeTunerError
from edge_tuner.schema.plan.plan import Plan, Remedy
from edge_tuner.sizing.explanations import memory_sentences

_ADVICE: dict[Fix, str] = {
    "simulate": "--engine simulated needs nothing installed.",
    "allow_remote_code": "--trust-remote-code allows that.",
    "allow": "Giving it once as an option, with the project, allows it.",
    "choose_endpoints": "--endpoint takes one.",
    "edit": "",
    "reconnect": "",
    "send": "--send sends it.",
}


def warn_of_device_file(setup: AnySetup) -> None:
    """Prints what is amiss in the device's profile, for a command that shows no other warning of the plan."""
    service, *_ = setup.services.values()
    for warning in service.resolved.device_warnings:
        tell(f"Warning: {warning}")


def warn_of_services(setup: ServicesSetup) -> None:
    if setup.tight:
        tell(f"Warning: {' '.join(memory_sentences(setup.pools[0]))}")
    for warning in services_warnings(setup):
        tell(f"Warning: {warning}")


def warn_if_tight(derived: Plan) -> None:
    if derived.tight:
        tell(f"Warning: {' '.join(memory_sentences(derived))}")


def raise_if_blocked(blocked: Blocker | None) -> None:
    """Raises an error for a blocker, with the option that lifts it. Without a blocker it does nothing."""
    if blocked:
        error_type = EdgeTunerError if blocked.fix in ("simulate", "reconnect") else BadInputError
        raise error_type(f"{blocked.message} {_ADVICE[blocked.fix]}".strip())


def require_fit(setup: AnySetup, *, can_force: bool = False) -> None:
    """Raises DoesNotFitError for a plan that does not fit, with the options that would make it fit."""
    if setup.fits:
        return
    if isinstance(setup, ServicesSetup):
        remedies = services_remedies(setup)
        message = services_misfit_message(setup, has_remedies=bool(remedies))
    else:
        remedies = list(setup.plan.remedies)
        message = misfit_message(setup)
        if setup.plan.model.may_have_variants and not remedies:
            message += f" To list its variants: edge-tuner models {setup.plan.model.hub_id}"
    if remedies:
        message += f" Any one of these makes it fit:{as_options(remedies)}"
    if can_force:
        message += "\n--force tries it anyway."
    raise DoesNotFitError(message)


def as_options(remedies: Iterable[Remedy]) -> str:
    """Returns a line for each remedy, with the options that apply it."""
    lines = []
    for remedy in remedies:
        options = "".join(f" --set {key}={value}" for key, value in remedy.settings.items())
        lines.append(f"\n  {remedy.label}:{options}")
    return "".join(lines)


def warnings_of(setup: Setup) -> list[str]:
    """Returns the plan's refusals and warnings, and a sentence on remote code that is not allowed."""
    warnings = [*setup.plan.refusals, *setup.plan.warnings]
    if blocked := remote_code_blocker(setup):
        warnings.append(f"{blocked.message} {_ADVICE[blocked.fix]}")
    return warnings
