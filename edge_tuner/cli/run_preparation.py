"""Prepares a run for a command, and says what is about to happen."""

from edge_tuner.app.installing.routes import proposed_routes, read_catalogue
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup, with_each_engine_asked
from edge_tuner.app.project.services.verdict import services_blocker
from edge_tuner.app.project.setup import Setup, with_inspected_engine
from edge_tuner.app.project.verdict import blocker
from edge_tuner.app.runs.orders import run_order
from edge_tuner.app.runs.workloads import summarise_workload, workload_of
from edge_tuner.cli.output import tell
from edge_tuner.cli.plan_checks import raise_if_blocked, require_fit, warn_if_tight, warn_of_services
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.units import count_of, format_seconds
from edge_tuner.schema.worker_messages import StartRun


def with_engine_checked(setup: Setup) -> Setup:
    """Returns the set-up as planned with what its engine can do."""
    if setup.needs_inspection:
        tell(f"Asking {setup.engine_label} what it can do. Its answer is kept for later runs.")
    replanned = with_inspected_engine(setup)
    if replanned.engine_name != setup.engine_name:
        tell(f"Warning: {setup.engine_label} cannot start. {replanned.inputs.report.problem}")
    return replanned


def with_engines_checked(setup: AnySetup) -> AnySetup:
    return with_each_engine_asked(setup, with_engine_checked)


def announced_order(setup: AnySetup, *, force: bool, folder: str = "") -> StartRun:
    """Returns the order for a run, after printing what it will do and any warnings about it."""
    if isinstance(setup, ServicesSetup):
        return _announced_services_order(setup, force=force, folder=folder)
    workload = workload_of(setup)
    if not (force or setup.attached):
        require_fit(setup, can_force=True)
    raise_if_blocked(blocker(setup))
    expected = summarise_workload(setup, workload)
    tell(f"{_engines_in_words(setup)}. {expected.description}.")
    if not setup.attached:
        warn_if_tight(setup.plan)
    plan_warnings = () if setup.attached else setup.plan.warnings
    for warning in filter(None, (*plan_warnings, expected.warning)):
        tell(f"Warning: {warning}")
    return run_order(setup, workload, force=force, folder=folder)


def _announced_services_order(setup: ServicesSetup, *, force: bool, folder: str) -> StartRun:
    if not force:
        require_fit(setup, can_force=True)
    if blocked := services_blocker(setup):
        raise_if_blocked(blocked[1])
    order = run_order(setup, force=force, folder=folder)
    for service in order.services:
        sentences = [_engines_in_words(setup.services[service.name])]
        if service.workload:
            sentences.append(_load_in_words(service.workload, service.project.workload, "request"))
        tell(f"{service.name}: {'. '.join(sentences)}.")
    if order.turns:
        turns = _load_in_words(order.turns, setup.project.workload, "turn")
        tell(f"{turns}, through {', '.join(setup.project.pipeline)}.")
    _tell_of_missing_engines(setup)
    warn_of_services(setup)
    return order


def _tell_of_missing_engines(setup: ServicesSetup) -> None:
    for name, service in setup.services.items():
        if service.simulated and service.project.engine == AUTO and not service.resolved.other_device:
            routes = proposed_routes(read_catalogue(setup.host).routes, service)
            command = f"edge-tuner setup {routes[0].name}" if routes else "edge-tuner doctor"
            tell(f"Note: {name} is simulated, since no engine for it can start here. Try: {command}")


def _load_in_words(workload: Workload, load: Load, noun: str) -> str:
    size = count_of(len(workload.requests), noun)
    if load.mode != "concurrency":
        return f"{size} over {format_seconds(max(1, workload.duration_s))}"
    size = f"{noun.title()}s for up to {format_seconds(load.duration_s)}" if load.duration_s else size
    return f"{size} from {count_of(load.concurrency, 'user')}"


def _engines_in_words(setup: Setup) -> str:
    machine = setup.host.machine
    where = "" if machine.is_local else f", on {machine.label}"
    if setup.attached:
        return count_of(len(setup.project.endpoints), "attached engine") + where
    label = "simulated" if setup.simulated else setup.engine_label
    return f"{setup.plan.model.name} on {count_of(len(setup.plan.engines), f'{label} engine')}{where}"
