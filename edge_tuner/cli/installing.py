"""The work of `edge-tuner setup`: asks about an installation, and tells how it goes."""

import signal
import threading

import typer

from edge_tuner.app.installing.changes import install, keep_own_model, make_offer
from edge_tuner.app.installing.facts import offer_facts, path_advice, starter_copy_advice
from edge_tuner.app.installing.routes import next_best_route, read_catalogue, routes_like, routes_serving
from edge_tuner.app.project.sources import Host
from edge_tuner.cli.output import ProgressPrinter, print_json, print_table, say, tell
from edge_tuner.cli.own_command import own_command
from edge_tuner.cli.questions import confirm
from edge_tuner.kinds.table import KINDS, model_form
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, UnreachableError, suggest
from edge_tuner.schema.installs.offers import Catalogue, InstallOffer, RouteStatus
from edge_tuner.schema.installs.receipts import Installed
from edge_tuner.schema.plan.model import CHAT


def list_routes(host: Host, route_name: str | None, *, as_json: bool) -> None:
    catalogue = read_catalogue(host)
    routes = _named_routes(catalogue, route_name)
    if as_json:
        print_json({"folder": catalogue.receipts.folder, "routes": [_route_json(route) for route in routes]})
        return
    rows = [(route.name, route.label, _status_text(route)) for route in routes]
    print_table(rows, ("Route", "", f"For {host.machine.label}"))


def remove_engines(host: Host, route_name: str | None, *, yes: bool, as_json: bool) -> None:
    """Removes what the named route installed, or with no name everything."""
    catalogue = read_catalogue(host)
    routes = _named_routes(catalogue, route_name)
    if route_name is not None:
        routes = [route for route in routes if route.installed]
    kinds = list(dict.fromkeys(route.kind for route in routes))
    titles = [installed.title for kind in kinds for installed in catalogue.receipts.removable(kind)]
    if titles:
        confirm(f"Remove {' and '.join(titles)}?", yes=yes)
    removed = [installed for kind in kinds for installed in host.machine.installs.remove(KINDS[kind])]
    if as_json:
        print_json({"removed": [_installed_json(installed) for installed in removed]})
    else:
        lines = (f"Removed {installed.title}." for installed in removed)
        say("\n".join(lines) or "There was nothing to remove.")


def install_engine(host: Host, route_name: str | None, own_model: str, *, yes: bool, as_json: bool) -> None:
    """Installs by the named route, or with no name by the best one that answers."""
    catalogue = read_catalogue(host)
    offer = _ask_for_offer(host, catalogue, route_name, own_model)
    _show_and_confirm(offer, yes=yes)
    cancel = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: cancel.set())
    try:
        model_problem = install(host, offer, ProgressPrinter(), cancel.is_set)
    except UnreachableError:
        raise
    except EdgeTunerError as error:
        if not cancel.is_set() and (other := next_best_route(catalogue.routes, offer.route)):
            error.args = (
                f"{error}\nTo try {other.label} instead: {_command_for(host, 'setup', other.name)}",
            )
        raise
    if own_model:
        keep_own_model(host.machine, offer.route, own_model)
    _print_outcome(host, offer.route, model_problem, as_json=as_json)
    if cancel.is_set():
        raise typer.Exit(CancelledError.exit_status)


def _named_routes(catalogue: Catalogue, route_name: str | None) -> list[RouteStatus]:
    """Returns the named route alone, or with no name every route."""
    by_name = {route.name: route for route in catalogue.routes}
    if route_name is None:
        return list(by_name.values())
    if route_name not in by_name:
        raise BadInputError(f"There is no route {route_name!r}. {suggest(route_name, by_name)}")
    return [by_name[route_name]]


def _ask_for_offer(host: Host, catalogue: Catalogue, route_name: str | None, own_model: str) -> InstallOffer:
    """A route that is named is installed again. Otherwise an engine that is installed already is kept."""
    routes = _named_routes(catalogue, route_name)
    if own_model:
        routes = routes_serving(routes, host.machine.installs.read_own_model(own_model))
    elif route_name is None:
        routes = routes_like(routes)
    keeps_engine = route_name is None and any(route.installed for route in routes)
    if keeps_engine:
        routes = [route for route in routes if route.installed]
    elif route_name is None:
        routes = [route for route in routes if not route.obstacle]
    return make_offer(
        host, routes, ProgressPrinter(), lambda: False, engine=not keeps_engine, model=not own_model
    )


def _show_and_confirm(offer: InstallOffer, *, yes: bool) -> None:
    for name, fact in offer_facts(offer):
        tell(f"{name + ':':8}{fact}")
    for note in offer.notes:
        tell(f"Note: {note}")
    if offer.engine and offer.model_problem:
        tell(f"Note: {offer.model_problem}")
    if offer.shortage:
        raise EdgeTunerError(offer.shortage)
    if offer.engine or offer.model:
        confirm("Install?", yes=yes)


def _command_for(host: Host, *arguments: str) -> str:
    device = () if host.machine.is_local else ("--device", host.machine.address)
    return own_command(*arguments, *device)


def _print_outcome(host: Host, route: RouteStatus, model_problem: str, *, as_json: bool) -> None:
    catalogue = read_catalogue(host)
    kind = KINDS[route.kind]
    engine = catalogue.receipts.engines.get(kind.name)
    model = catalogue.receipts.models.get(kind.name)
    if model:
        next_command = _command_for(host, "run", "--engine", kind.name, "--model", model.path)
    else:
        next_command = _command_for(host, "setup", "--model", "PATH")
    if as_json:
        print_json(
            {
                "route": route.name,
                "engine": _installed_json(engine),
                "model": _installed_json(model),
                "model_problem": model_problem,
                "next_command": next_command,
            }
        )
        return
    for installed in (engine, model):
        if installed:
            say(f"{installed.title}: {installed.image or installed.path}")
    if advice := path_advice(catalogue.receipts, kind.name):
        say(advice)
    if model:
        opening = "The window now opens on them. " if CHAT in kind.tasks and host.machine.is_local else ""
        say(f"\n{opening}To measure from here:\n  {next_command}")
    else:
        say(f"\n{model_problem}\n{starter_copy_advice(catalogue, kind.name)}")
        say(f"\nRun this command again later, or name {model_form(kind)} of your own:\n  {next_command}")


def _status_text(route: RouteStatus) -> str:
    if route.installed:
        return f"Installed: {route.installed.title}"
    return route.obstacle or "Yes"


def _route_json(route: RouteStatus) -> dict[str, object]:
    return {
        "route": route.name,
        "engine": route.kind,
        "label": route.label,
        "obstacle": route.obstacle,
        "installed": _installed_json(route.installed),
    }


def _installed_json(installed: Installed | None) -> dict[str, object] | None:
    if installed is None:
        return None
    return {
        "title": installed.title,
        "path": "" if installed.image else installed.path,
        "image": installed.image,
        "size_bytes": installed.size_bytes,
    }
