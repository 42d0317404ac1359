"""What the user is told about an installation, before it and after it."""

from collections.abc import Sequence

from edge_tuner.app.device.facts import Fact
from edge_tuner.schema.installs.offers import Catalogue, InstallOffer, RouteStatus
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.installs.receipts import Installed, Receipts
from edge_tuner.schema.units import format_bytes


def contact_facts(catalogue: Catalogue, routes: Sequence[RouteStatus]) -> list[Fact]:
    """Returns which servers an offer would ask for what, to show before any is contacted."""

    def contact(subject: str, hosts: Sequence[str]) -> str:
        return f"{subject}: asks {' and '.join(hosts)}"

    first, *fallbacks = routes
    facts = [("Engine", contact(first.label, first.hosts))]
    if fallbacks:
        facts.append(("Failing that", "\n".join(contact(route.label, route.hosts) for route in fallbacks)))
    if first.kind not in catalogue.receipts.models:
        starter = catalogue.starters[first.kind]
        facts.append(("Model", contact(starter.title, starter.hosts)))
    return facts


def offer_facts(offer: InstallOffer) -> list[Fact]:
    facts = []
    if offer.engine:
        facts.append(("Engine", _order_text(offer.engine)))
    if offer.model:
        facts.append(("Model", _order_text(offer.model)))
    for folder, size_bytes in offer.disk_needs.items():
        facts.append(("Disk", f"up to {format_bytes(size_bytes)} in {folder}"))
    return facts


def installed_facts(receipts: Receipts, kind: str) -> list[Fact]:
    facts = []
    if engine := receipts.engines.get(kind):
        facts.append(("Engine", _installed_text(engine)))
    if model := receipts.models.get(kind):
        facts.append(("Model", _installed_text(model)))
    facts.append(("Folder", receipts.folder))
    if advice := path_advice(receipts, kind):
        facts.append(("Exports", advice))
    return facts


def path_advice(receipts: Receipts, kind: str) -> str:
    """Returns the advice that an exported launch line needs, since it names its program without a folder."""
    engine = receipts.engines.get(kind)
    if not engine or engine.image:
        return ""
    return f"To start an exported file by hand, put {engine.folder} on PATH."


def starter_copy_advice(catalogue: Catalogue, kind: str) -> str:
    """Returns the advice for a user whose machine cannot fetch the starter model."""
    return f"The starter model can be copied over from another machine: {catalogue.starters[kind].page}"


def _order_text(order: InstallOrder) -> str:
    if order.already_here:
        size = "already here"
    elif order.exact:
        size = format_bytes(order.download_bytes)
    else:
        size = f"about {format_bytes(order.download_bytes)}"
    return f"{order.title} ({size}), from {order.origin}"


def _installed_text(installed: Installed) -> str:
    if installed.image:
        repository = installed.image.partition("@")[0]  # A digest is too long for a line of the dialog.
        return f"{installed.title} ({repository})"
    if installed.source:
        return f"{installed.title} ({format_bytes(installed.size_bytes)})"
    return f"{installed.title} ({installed.path})"
