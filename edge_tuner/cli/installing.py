"""The work of `edge-tuner setup`: asks about an installation, and tells how it goes."""

import signal
import sys
import threading
import time
from pathlib import Path

import typer

from edge_tuner.app.installing.changes import install, keep_own_model, remove_installation
from edge_tuner.app.installing.installed import (
    installed_model,
    path_advice,
    removable_receipts,
    starter_copy_advice,
)
from edge_tuner.app.installing.offers import InstallOffer, make_offer
from edge_tuner.app.installing.routes import (
    RouteStatus,
    next_best_route,
    route_statuses,
    routes_like,
    routes_serving,
)
from edge_tuner.app.project.sources import Host, read_host
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.own_command import own_command
from edge_tuner.installers.store import Receipt, private_folder, read_receipt
from edge_tuner.kinds.table import model_form
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, suggest
from edge_tuner.schema.plan.model import CHAT

_REPORT_EVERY_S = 3


def list_routes(route_name: str | None, *, as_json: bool) -> None:
    statuses = _named_statuses(read_host(LOCAL), route_name)
    if as_json:
        print_json({"folder": str(private_folder()), "routes": [_status_json(status) for status in statuses]})
        return
    rows = [(status.route.name, status.route.label, _status_text(status)) for status in statuses]
    print_table(rows, ("Route", "", "For this machine"))


def remove_engines(route_name: str | None, *, yes: bool, as_json: bool) -> None:
    """Removes what the named route installed, or with no name everything."""
    statuses = _named_statuses(read_host(LOCAL), route_name)
    if route_name is not None:
        statuses = [status for status in statuses if status.installed]
    kinds = list(dict.fromkeys(status.route.kind for status in statuses))
    titles = [receipt.title for kind in kinds for receipt in removable_receipts(kind)]
    if titles:
        _confirm(f"Remove {' and '.join(titles)}?", yes=yes)
    removed = [receipt for kind in kinds for receipt in remove_installation(kind)]
    if as_json:
        print_json({"removed": [_receipt_json(receipt) for receipt in removed]})
    else:
        say("\n".join(f"Removed {receipt.title}." for receipt in removed) or "There was nothing to remove.")


def install_engine(route_name: str | None, own_model: Path | None, *, yes: bool, as_json: bool) -> None:
    """Installs by the named route, or with no name by the best one that answers."""
    host = read_host(LOCAL)
    offer = _ask_for_offer(host, route_name, own_model)
    _show_and_confirm(offer, yes=yes)
    cancel = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: cancel.set())
    try:
        model_problem = install(host, offer, _ProgressPrinter(), cancel)
    except EdgeTunerError as error:
        message = f"{error} Nothing was changed."
        if not cancel.is_set() and (other := next_best_route(host, offer.route)):
            message += f"\nTo try {other.label} instead: {own_command('setup', other.name)}"
        raise type(error)(message) from None
    if own_model:
        keep_own_model(offer.route.kind, own_model)
    _print_outcome(offer, model_problem, as_json=as_json)
    if cancel.is_set():
        raise typer.Exit(CancelledError.exit_status)


class _ProgressPrinter:
    """Prints each new step at once, and the progress within a step every few seconds."""

    def __init__(self) -> None:
        self._step = ""
        self._printed_at = 0.0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.step != self._step or now - self._printed_at > _REPORT_EVERY_S:
            self._step = progress.step
            self._printed_at = now
            tell(str(progress))


def _named_statuses(host: Host, route_name: str | None) -> list[RouteStatus]:
    """Returns the named route alone, or with no name every route."""
    by_name = {status.route.name: status for status in route_statuses(host)}
    if route_name is None:
        return list(by_name.values())
    if route_name not in by_name:
        raise BadInputError(f"There is no route {route_name!r}. {suggest(route_name, by_name)}")
    return [by_name[route_name]]


def _ask_for_offer(host: Host, route_name: str | None, own_model: Path | None) -> InstallOffer:
    """A route that is named is installed again. Otherwise an engine that is installed already is kept."""
    statuses = _named_statuses(host, route_name)
    if own_model:
        statuses = routes_serving(statuses, own_model)
    elif route_name is None:
        statuses = routes_like(statuses)
    keeps_engine = route_name is None and any(status.installed for status in statuses)
    if keeps_engine:
        statuses = [status for status in statuses if status.installed]
    elif route_name is None:
        statuses = [status for status in statuses if not status.obstacle]
    routes = [status.route for status in statuses]
    return make_offer(
        host, routes, _ProgressPrinter(), threading.Event(), engine=not keeps_engine, model=not own_model
    )


def _show_and_confirm(offer: InstallOffer, *, yes: bool) -> None:
    for name, fact in offer.facts():
        tell(f"{name + ':':8}{fact}")
    for note in offer.notes:
        tell(f"Note: {note}")
    if offer.engine and offer.model_problem:
        tell(f"Note: {offer.model_problem}")
    if offer.shortage:
        raise EdgeTunerError(offer.shortage)
    if offer.engine or offer.model:
        _confirm("Install?", yes=yes)


def _confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees, or has agreed beforehand."""
    if yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise BadInputError("There was no answer, so nothing was changed. --yes agrees beforehand.")
    if answer.strip().lower() not in ("y", "yes"):
        raise EdgeTunerError("Nothing was changed.")


def _print_outcome(offer: InstallOffer, model_problem: str, *, as_json: bool) -> None:
    kind = offer.route.kind
    engine = read_receipt(kind.name)
    model = installed_model(kind)
    if model:
        next_command = own_command("run", "--engine", kind.name, "--model", str(model.path))
    else:
        next_command = own_command("setup", "--model", "PATH")
    if as_json:
        print_json(
            {
                "route": offer.route.name,
                "engine": _receipt_json(engine),
                "model": _receipt_json(model),
                "model_problem": model_problem,
                "next_command": next_command,
            }
        )
        return
    for receipt in (engine, model):
        if receipt:
            say(f"{receipt.title}: {receipt.image or receipt.path}")
    if advice := path_advice(kind):
        say(advice)
    if model:
        opening = "The window now opens on them. " if CHAT in kind.tasks else ""
        say(f"\n{opening}To measure from here:\n  {next_command}")
    else:
        say(f"\n{model_problem}\n{starter_copy_advice(kind)}")
        say(f"\nRun this command again later, or name {model_form(kind)} of your own:\n  {next_command}")


def _status_text(status: RouteStatus) -> str:
    if status.installed:
        return f"Installed: {status.installed.title}"
    return status.obstacle or "Yes"


def _status_json(status: RouteStatus) -> dict[str, object]:
    return {
        "route": status.route.name,
        "engine": status.route.kind.name,
        "label": status.route.label,
        "obstacle": status.obstacle,
        "installed": _receipt_json(status.installed),
    }


def _receipt_json(receipt: Receipt | None) -> dict[str, object] | None:
    if receipt is None:
        return None
    path = "" if receipt.image else str(receipt.path)
    return {"title": receipt.title, "path": path, "image": receipt.image, "size_bytes": receipt.size_bytes}
