"""Chooses the kind of engine that a project is planned for, and how its engines are run."""

from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.app.project.sources import Host, ResolvedProject, is_attached, resolve_project
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import (
    KINDS,
    check_image,
    image_problem,
    kinds_serving,
    model_form,
    require_engine_name,
)
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, suggest
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.schema.run.running import Running

_MOST_NAMED_MODELS = 5


def choose_kind(project: Project, host: Host, resolved: ResolvedProject) -> tuple[Kind, Running]:
    """Returns the kind that the project names. With `auto`, the best that can start here, else simulated."""
    if project.simulates and project.simulates not in KINDS:
        hint = suggest(project.simulates, KINDS)
        raise BadInputError(f"simulates: there is no engine {project.simulates!r} to imitate. {hint}")
    candidates = serving_kinds(resolved.model)
    if project.image:  # A kind that can run in it comes first.
        candidates.sort(key=lambda kind: bool(image_problem(kind, project.image)))
    best = candidates[0]
    if is_attached(project):
        return best, Running.ATTACHED
    if project.engine == Running.SIMULATED.value:
        imitated = next((kind for kind in candidates if kind.name == project.simulates), best)
        return imitated, Running.SIMULATED
    if project.engine != AUTO:
        named = KINDS[require_engine_name(project.engine)]
        if not named.serves(resolved.model):
            raise BadInputError(_not_served_message(project, named, resolved, best))
        return named, Running.STARTED
    if not resolved.other_device:
        for kind in candidates:
            if _can_start(project, host, kind):
                return kind, Running.STARTED
    return best, Running.SIMULATED


def serving_kinds(model: ModelProfile) -> list[Kind]:
    """Returns the kinds that serve a model, best first. It raises BadInputError if there is none."""
    kinds = kinds_serving(model)
    if not kinds:
        raise BadInputError(f"No engine serves {model.name}.")
    return kinds


def project_installation(project: Project, host: Host, kind: Kind) -> Installation:
    """Returns the project's own image if it names one, and otherwise the host's engine of that kind."""
    if project.image:
        return Installation(kind, *host.docker, image=check_image(project.image))
    return host.installations[kind.name]


def kind_of_image(project: Project, host: Host) -> Kind | None:
    """Returns the kind that a project's image was named for, or None if its model can no longer be read."""
    if project.engine in KINDS:
        return KINDS[project.engine]
    with suppress(EdgeTunerError):
        return choose_kind(project, host, resolve_project(project, host.machine))[0]
    return None


def without_foreign_image(
    project: Project, host: Host, resolved: ResolvedProject, named_for: Kind | None
) -> Project:
    """Returns the project without its image, if a change has led to another kind than the image's."""
    if not project.image:
        return project
    kind, _ = choose_kind(project, host, resolved)
    is_foreign = named_for not in (None, kind) or image_problem(kind, project.image)
    return replace(project, image="") if is_foreign else project


def _can_start(project: Project, host: Host, kind: Kind) -> bool:
    """A project that names an image means to run it, so whatever is in the way is reported later."""
    if project.image:
        return True
    installation = host.installations[kind.name]
    report = host.reports.get(installation.key)
    is_broken = bool(report and report.problem)
    return bool(installation.program) and not is_broken and not kind.obstacle(host.device)


def _not_served_message(project: Project, named: Kind, resolved: ResolvedProject, best: Kind) -> str:
    model = resolved.model
    if project.model != Project().model:
        advice = f"Use the engine {best.name}, or {model_form(named)}."
        return f"{named.label} does not serve {model.name}. {advice}"
    message = (
        f"{named.label} does not serve {model.name}, which is the model when none is named. "
        f"Name {model_form(named)} as the model, or use the engine {best.name}."
    )
    if stored := resolved.stored_instead[:_MOST_NAMED_MODELS]:
        message += f" Its own store has {', '.join(stored)}."
    return message
