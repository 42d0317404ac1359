"""The project that the window opens on. It runs at the first click, with no download."""

from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.setup import Setup, set_up, set_up_after_change
from edge_tuner.app.project.sources import Host, ResolvedProject, resolve_project
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.planning.cores import usable_cores
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import read_project

_EXAMPLE_ENGINES = 2  # where there is room; the example's file has one, which fits every bundled device


def example_setup(host: Host) -> Setup:
    """Returns the example on a real engine if one can run it at once, and otherwise simulated."""
    project = on_installed_model(replace(_example_project(), device=host.device_name), host)
    resolved = resolve_project(project, host.machine)
    engine = set_up(project, host, resolved).engine_name if resolved.weights_here else Running.SIMULATED.value
    setup = _with_engines_that_fit(_with_example_engines(replace(project, engine=engine)), host, resolved)
    if setup.plan.fits:
        return setup
    return set_up(replace(setup.project, engine=Running.SIMULATED.value), host, resolved)


def example_on_device(before: Setup, after: Setup) -> Setup:
    """Returns the set-up after a change of device, with as many engines as the example has on that device.

    It is left as it is unless it has the example's model, and the count that the example had chosen.
    """
    models = (_example_project().model, *_installed_models(before.host))
    if after.project.device == before.project.device or after.project.model not in models:
        return after
    chosen = _with_engines_that_fit(_with_example_engines(before.project), before.host, before.resolved)
    if chosen.project != before.project:
        return after
    return _with_engines_that_fit(_with_example_engines(after.project), after.host, after.resolved)


def is_example(setup: Setup) -> bool:
    """Tells whether the project is the example, apart from what `example_setup` chooses for each host."""
    example = _example_project()
    project = setup.project
    tuning = replace(project.tuning, engines=example.tuning.engines)
    as_in_its_file = replace(
        project, device=example.device, model=example.model, engine=example.engine, tuning=tuning
    )
    return as_in_its_file == example and project.model in (example.model, *_installed_models(setup.host))


def on_installed_model(project: Project, host: Host) -> Project:
    """Returns the project with the newest installed model that a real engine can run, if there is one."""
    for path in _installed_models(host):
        with suppress(EdgeTunerError):  # The user's own file may have changed since.
            changed = replace(project, model=path)
            if set_up(changed, host, resolve_project(changed, host.machine)).starts_real_engines:
                return changed
    return project


def on_installed_engine(setup: Setup, kind: Kind) -> Setup | None:
    """Returns the set-up moved to a newly installed engine, or None if that has no model to serve.

    The project keeps its model if that can run there now. Otherwise it takes the engine's installed one.
    """
    project = replace(setup.project, engine=kind.name, device=setup.host.device_name, endpoints=(), image="")
    model = setup.resolved.model
    keeps_model = kind.serves(model) and resolve_project(project, setup.host.machine).has_weights_of(
        kind.as_loaded(model)
    )
    if not keeps_model:
        receipt = setup.host.receipts.models.get(kind.name)
        if not receipt:
            return None
        project = replace(project, model=receipt.path, trust_remote_code=False)
    return _with_engines_that_fit(project, setup.host, resolve_project(project, setup.host.machine))


def after_removal(setup: Setup) -> Setup:
    """Returns the set-up, simulated if its engine has gone, and with the example's model if its own has."""
    project = setup.project
    if setup.starts_real_engines and not setup.installation.program:
        project = replace(project, engine=Running.SIMULATED.value)
    try:
        resolved = resolve_project(project, setup.host.machine)
    except EdgeTunerError:
        project = replace(project, model=_example_project().model)
        resolved = resolve_project(project, setup.host.machine)
    return set_up_after_change(project, setup.host, resolved)


def _installed_models(host: Host) -> list[str]:
    """Returns the paths of the language models that were installed with engines, the newest first."""
    models = (model for kind, model in host.receipts.models.items() if CHAT in KINDS[kind].tasks)
    return [model.path for model in sorted(models, key=lambda model: model.installed_at, reverse=True)]


def _with_example_engines(project: Project) -> Project:
    return replace(project, tuning=replace(project.tuning, engines=_EXAMPLE_ENGINES))


def _example_project() -> Project:
    return read_project(bundled("profiles/projects/example.yaml"))


def _with_engines_that_fit(project: Project, host: Host, resolved: ResolvedProject) -> Setup:
    """Returns the project's set-up, cut down to one engine where there is no room or no core for more."""
    setup = set_up_after_change(project, host, resolved)
    if setup.plan.fits and not setup.plan.tight and len(usable_cores(setup.plan.device)) > 1:
        return setup
    return set_up(edited(setup.project, setup.hardware_class, engines=1), host, resolved)
