"""Asks the publishers what an installation would download, so that the user can agree to it first."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import NamedTuple

from edge_tuner.app.device.facts import Fact
from edge_tuner.app.installing.installed import installed_model, other_engine_warning
from edge_tuner.app.project.sources import Host
from edge_tuner.engines.installing.client import survey_source
from edge_tuner.engines.installing.table import STARTERS
from edge_tuner.installers.source import Source
from edge_tuner.installers.store import private_folder, read_receipt
from edge_tuner.kinds.route import Route
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.units import format_bytes


class InstallOffer(NamedTuple):
    """What the user is asked to agree to. `make_offer` makes it, and `install` carries it out."""

    route: Route
    engine: InstallOrder | None  # None keeps the one that is installed
    model: InstallOrder | None  # None keeps the one that is installed, or goes without
    model_problem: str  # why the starter model cannot be had
    passed_over: tuple[str, ...]  # why each better route was not taken
    notes: tuple[str, ...]
    shortage: str  # says so if the disk has too little room

    def facts(self) -> list[Fact]:
        facts = []
        if self.engine:
            facts.append(("Engine", _order_text(self.engine)))
        if self.model:
            facts.append(("Model", _order_text(self.model)))
        for folder, size_bytes in _disk_needs(self.engine, self.model).items():
            facts.append(("Disk", f"up to {format_bytes(size_bytes)} in {folder}"))
        return facts


def contact_facts(host: Host, routes: Sequence[Route]) -> list[Fact]:
    """Returns which servers `make_offer` would ask for what, to show before any is contacted."""

    def contact(subject: str, source: Source) -> str:
        return f"{subject}: asks {_server_names(host, source)}"

    first, *fallbacks = routes
    facts = [("Engine", contact(first.label, first))]
    if fallbacks:
        facts.append(("Failing that", "\n".join(contact(route.label, route) for route in fallbacks)))
    if not installed_model(first.kind):
        starter = STARTERS[first.kind.name]
        facts.append(("Model", contact(starter.title, starter)))
    return facts


def make_offer(
    host: Host,
    routes: Sequence[Route],
    on_progress: OnProgress,
    cancel: Event,
    *,
    engine: bool = True,
    model: bool = True,
) -> InstallOffer:
    """Returns the offer of the first route whose publisher answers.

    `engine` and `model` say which parts are wanted. A model that is installed already is kept.
    """
    route = routes[0]
    engine_order = None
    passed_over: list[str] = []
    if engine:
        route, engine_order, passed_over = _survey_first_available(host, routes, on_progress, cancel)

    model_order = None
    model_problem = ""
    if model and not installed_model(route.kind):
        starter = STARTERS[route.kind.name]
        on_progress(Progress(f"Asking {_server_names(host, starter)} about {starter.title}…"))
        try:
            model_order = survey_source(starter, host.device, cancel)
        except EdgeTunerError as error:
            if cancel.is_set():
                raise
            model_problem = starter_problem(error)

    notes = []
    if engine_order and (earlier := read_receipt(route.kind.name)):
        notes.append(f"It will replace {earlier.title}.")
    if warning := other_engine_warning(host, route.kind):
        notes.append(warning)
    return InstallOffer(
        route=route,
        engine=engine_order,
        model=model_order,
        model_problem=model_problem,
        passed_over=tuple(passed_over),
        notes=tuple(notes),
        shortage=disk_shortage(engine_order, model_order),
    )


def starter_problem(error: EdgeTunerError) -> str:
    return f"The starter model cannot be fetched. {error}"


def disk_shortage(*orders: InstallOrder | None) -> str:
    """Returns a sentence on the first folder with too little room for the orders, or nothing."""
    for folder, size_bytes in _disk_needs(*orders).items():
        nearest_existing = next(filter(os.path.exists, (folder, *folder.parents)))
        free_bytes = shutil.disk_usage(nearest_existing).free
        if size_bytes > free_bytes:
            needed = format_bytes(size_bytes)
            return f"It needs up to {needed} in {folder}, where {format_bytes(free_bytes)} is free."
    return ""


def _survey_first_available(
    host: Host, routes: Sequence[Route], on_progress: OnProgress, cancel: Event
) -> tuple[Route, InstallOrder, list[str]]:
    """Returns the first route that can supply the engine, its order, and why each one before it could not."""
    failures: list[str] = []
    for route in routes:
        if obstacle := route.obstacle(host.device):
            raise BadInputError(f"{route.label} is not for this machine. {obstacle}")
        asking = f"Asking {_server_names(host, route)} about {route.label}…"
        on_progress(Progress(f"{failures[-1]}\n{asking}" if failures else asking))
        try:
            return route, survey_source(route, host.device, cancel), failures
        except (BadInputError, CancelledError):
            raise
        except EdgeTunerError as error:
            failures.append(f"{route.label} is not available. {error}")
    raise EdgeTunerError("\n".join(failures) or "No engine is published for this machine.")


def _server_names(host: Host, source: Source) -> str:
    return " and ".join(dict.fromkeys(source.hosts(host.device)))


def _order_text(order: InstallOrder) -> str:
    if order.already_here:
        size = "already here"
    elif order.exact:
        size = format_bytes(order.download_bytes)
    else:
        size = f"about {format_bytes(order.download_bytes)}"
    return f"{order.title} ({size}), from {order.origin}"


def _disk_needs(*orders: InstallOrder | None) -> dict[Path, int]:
    """Returns the bytes that the orders need at most, by folder."""
    needs: dict[Path, int] = {}
    for order in orders:
        if order and order.disk_bytes:
            folder = Path(order.disk_folder or private_folder())
            needs[folder] = needs.get(folder, 0) + order.disk_bytes
    return needs
