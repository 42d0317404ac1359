"""The order that the worker gets for a run."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.project.consent import project_endpoints
from edge_tuner.app.project.services.remedies import services_remedies
from edge_tuner.app.project.services.setup import AnySetup, about_service
from edge_tuner.app.project.services.verdict import services_blocker, services_misfit_message
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import blocker, misfit_message
from edge_tuner.app.runs.speaker import speaker_setup
from edge_tuner.app.runs.workloads import load_workload, workload_of
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ServiceOrder, SessionOrder, StartRun
from edge_tuner.tasks.table import TASKS


def planned_order(setup: Setup) -> SessionOrder:
    """Returns the engines of a set-up, without asking whether they can start. It reads no file."""
    settings = setup.host.settings
    order = SessionOrder(running=setup.running, plan=setup.plan)
    if setup.attached:
        endpoints = project_endpoints(setup.project, settings)
        return replace(order, endpoints=endpoints, model_names=_model_names(setup))
    order = replace(order, specs=setup.specs(), memory_floor_bytes=settings.memory_floor_bytes)
    if setup.simulated:
        return replace(order, what_if=setup.project.simulation)
    return replace(order, program=setup.installation.program, engine_version=setup.inputs.report.version)


def _model_names(setup: Setup) -> tuple[str, ...]:
    """Returns the names by which an attached server may know the project's model, likeliest first."""
    typed = Path(setup.project.model)
    names = [setup.project.model]
    # A typed name has become a path if the current folder happened to hold a file of that name.
    if typed.is_absolute():
        names.append(typed.name)
    names.append(setup.plan.model.hub_id)
    return tuple(dict.fromkeys(name for name in names if name))


def session_order(setup: Setup, *, force: bool = False) -> SessionOrder:
    """Returns the order that starts a set-up's engines. `force` tries a plan that does not fit."""
    if not (setup.plan.fits or force or setup.attached):
        raise DoesNotFitError(misfit_message(setup))
    if blocked := blocker(setup):
        raise EdgeTunerError(blocked.message)
    order = replace(planned_order(setup), force=force)
    if setup.simulated:  # It runs at the speeds that its prediction has.
        order = replace(order, speeds=read_calibration_status(setup).speeds)
    return TASKS[setup.task].complete_order(order, setup.project)


def planned_identity(setup: AnySetup) -> dict[str, bytes]:
    """Returns what tells the engines of each service from those of another plan. It reads no file."""
    return {name: planned_order(service).identity for name, service in setup.services.items()}


def service_orders(setup: AnySetup, *, force: bool = False) -> tuple[ServiceOrder, ...]:
    """Returns the orders that start every service's engines. `force` tries plans that do not fit."""
    if isinstance(setup, Setup):
        return (ServiceOrder(session_order(setup, force=force), setup.project),)
    if not (setup.fits or force):
        raise DoesNotFitError(services_misfit_message(setup, has_remedies=bool(services_remedies(setup))))
    if blocked := services_blocker(setup):
        raise EdgeTunerError(blocked[1].message)
    orders = []
    for name, service in setup.services.items():
        with about_service(name):
            session = session_order(service, force=force)
        orders.append(ServiceOrder(replace(session, service=name), service.project))
    return tuple(orders)


def run_order(
    setup: AnySetup, workload: Workload | None = None, *, force: bool = False, folder: str = ""
) -> StartRun:
    """`workload` takes the place of the project's own. Services that work side by side each make theirs."""
    project = setup.project
    if project.services and not project.pipeline:
        services = tuple(map(_with_own_load, service_orders(setup, force=force)))
        return StartRun(project=project, services=services, speaker=_speaker(setup, services), folder=folder)
    workload = workload or workload_of(setup)
    services = service_orders(setup, force=force)
    order = StartRun(project=project, services=services, speaker=_speaker(setup, services), folder=folder)
    if project.pipeline:
        return replace(order, turns=workload)
    return replace(order, services=(replace(services[0], workload=workload),))


def _speaker(setup: AnySetup, services: Iterable[ServiceOrder]) -> SessionOrder | None:
    """Returns the engines that can speak a real transcriber's texts: the project's own, or installed ones."""
    real = [service.session for service in services if service.session.running is not Running.SIMULATED]
    if not any(TASKS[order.plan.model.task].takes_audio for order in real):
        return None
    if own := [order for order in real if TASKS[order.plan.model.task].replies_with_audio]:
        return own[0]
    installed = speaker_setup(setup.host)
    return planned_order(installed) if installed else None


def _with_own_load(service: ServiceOrder) -> ServiceOrder:
    """Returns the order of a service that works beside others, with the load that suits its task."""
    task = service.session.plan.model.task
    load = TASKS[task].default_load(service.project.workload)
    project = replace(service.project, workload=load)
    return ServiceOrder(service.session, project, load_workload(load, task=task))
