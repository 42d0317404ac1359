"""Asks the publishers what an installation would download, so that the user can agree to it first."""

import socket
from collections.abc import Callable, Sequence
from urllib.request import getproxies

from edge_tuner.engines.installing.client import survey_source
from edge_tuner.engines.installing.table import ROUTES, STARTERS
from edge_tuner.machine.installing.catalogue import read_catalogue
from edge_tuner.machine.installing.disk import disk_needs, disk_shortage
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, NoInternetError
from edge_tuner.schema.installs.offers import InstallOffer, RouteStatus
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile


def make_offer(
    device: DeviceProfile,
    route_names: Sequence[str],
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
    *,
    engine: bool,
    model: bool,
) -> InstallOffer:
    catalogue = read_catalogue(device)
    by_name = {route.name: route for route in catalogue.routes}
    routes = [by_name[name] for name in route_names]
    if not routes:
        raise EdgeTunerError("No engine is published for this kind of machine.")
    route = routes[0]
    engine_order = None
    passed_over: list[str] = []
    if engine:
        route, engine_order, passed_over = _survey_first_available(device, routes, on_progress, cancelled)

    model_order = None
    model_problem = ""
    if model and route.kind not in catalogue.receipts.models:
        starter = catalogue.starters[route.kind]
        on_progress(Progress(_asking(starter.hosts, starter.title)))
        try:
            model_order = survey_source(STARTERS[route.kind], device, cancelled)
        except EdgeTunerError as error:
            if cancelled():
                raise
            model_problem = starter_problem(error)

    notes = []
    if engine_order and (earlier := catalogue.receipts.engines.get(route.kind)):
        notes.append(f"It will replace {earlier.title}.")
    if warning := catalogue.overruled[route.kind]:
        notes.append(warning)
    needs = disk_needs(engine_order, model_order)
    return InstallOffer(
        route=route,
        engine=engine_order,
        model=model_order,
        model_problem=model_problem,
        passed_over=tuple(passed_over),
        notes=tuple(notes),
        disk_needs=needs,
        shortage=disk_shortage(needs),
    )


def starter_problem(error: EdgeTunerError) -> str:
    return f"The starter model cannot be fetched. {error}"


def _survey_first_available(
    device: DeviceProfile,
    routes: Sequence[RouteStatus],
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
) -> tuple[RouteStatus, InstallOrder, list[str]]:
    """Returns the first route that can supply the engine, its order, and why each one before it could not."""
    failures: list[str] = []
    for route in routes:
        if route.obstacle:
            raise BadInputError(f"{route.label} is not for this kind of machine. {route.obstacle}")
        on_progress(Progress("\n".join((*failures[-1:], _asking(route.hosts, route.label)))))
        try:
            return route, survey_source(ROUTES[route.name], device, cancelled), failures
        except (BadInputError, CancelledError):
            raise
        except EdgeTunerError as error:
            failures.append(f"{route.label} is not available. {error}")
    hosts = list(dict.fromkeys(host for route in routes for host in route.hosts))
    # Behind a proxy, a machine need not be able to look up any name.
    if "https" not in getproxies() and not any(map(_can_look_up, hosts)):
        raise NoInternetError(f"it cannot find {' or '.join(hosts)}")
    raise EdgeTunerError("\n".join(failures))


def _asking(hosts: Sequence[str], subject: str) -> str:
    return f"Asking {' and '.join(hosts)} about {subject}…"


def _can_look_up(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False
