"""Chooses among the ways of installing an engine that a machine's catalogue lists."""

from collections.abc import Sequence

from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.sources import Host
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS, model_form
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.installs.offers import Catalogue, RouteStatus
from edge_tuner.schema.plan.model import CHAT, ModelProfile


def read_catalogue(host: Host) -> Catalogue:
    """Asks the machine what it has installed, and what it could. This blocks."""
    return host.machine.installs.catalogue(host.device)


def proposed_routes(routes: Sequence[RouteStatus], setup: Setup) -> list[RouteStatus]:
    """Returns the routes to try: first those of the project's own engine, then those that are installed."""
    candidates = routes_like(routes, setup.kind if setup.kind.installable else None)
    usable = [route for route in candidates if route.installed or not route.obstacle]
    return sorted(usable, key=lambda route: (route.kind != setup.engine_name, not route.installed))


def routes_like(routes: Sequence[RouteStatus], kind: Kind | None = None) -> list[RouteStatus]:
    """Returns the routes whose engines do the same work as this kind, or without one those for chat."""
    task = CHAT if kind is None else next(iter(kind.tasks))
    return [route for route in routes if next(iter(KINDS[route.kind].tasks)) == task]


def routes_serving(routes: Sequence[RouteStatus], model: ModelProfile) -> list[RouteStatus]:
    """Returns the routes whose engine serves the model. It raises BadInputError if there is none."""
    serving = [route for route in routes if KINDS[route.kind].serves(model)]
    if not serving:
        kind = KINDS[routes[0].kind]
        raise BadInputError(f"{kind.label} does not serve {model.name}. It needs {model_form(kind)}.")
    return serving


def next_best_route(routes: Sequence[RouteStatus], failed: RouteStatus) -> RouteStatus | None:
    """Returns the route to suggest after one has failed, or None if that was the last."""
    usable = [route for route in routes_like(routes, KINDS[failed.kind]) if not route.obstacle]
    names = [route.name for route in usable]
    later = usable[names.index(failed.name) + 1 :] if failed.name in names else []
    return later[0] if later else None
