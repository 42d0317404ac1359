"""The buttons that lift what keeps a set-up from running."""

from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.app.consent import Consent
from edge_tuner.app.verdict import Blocker, Fix, misfit_message
from edge_tuner.gui import dialogs
from edge_tuner.gui.document import Document
from edge_tuner.gui.widgets.notices import Message, Offer
from edge_tuner.kinds.stand_ins import Attached, Simulated
from edge_tuner.schema.endpoints import parse_endpoint
from edge_tuner.schema.errors import BadInputError


def misfit(document: Document) -> Message:
    remedies = document.setup.plan.remedies
    offers = [
        Offer(remedy.label, partial(document.edit, "", **{remedy.key: remedy.value})) for remedy in remedies
    ]
    return Message("bad", misfit_message(document.setup), offers)


def blocked(parent: QWidget, document: Document, blocker: Blocker) -> Message:
    offers: dict[Fix, Offer] = {
        "simulate": Offer("Simulate", lambda: document.choose("the model", engine=Simulated.name)),
        "allow_remote_code": Offer("Allow", document.allow_remote_code),
        "allow": Offer("Allow", partial(document.allow, document.setup.awaiting)),
        "choose_endpoints": Offer("Attach…", lambda: choose_endpoints(parent, document)),
    }
    return Message("caution", blocker.message, [offers[blocker.fix]] if blocker.fix in offers else [])


def choose_endpoints(parent: QWidget, document: Document) -> None:
    known = " ".join(document.project.endpoints) or "http://127.0.0.1:8000"
    if answer := dialogs.ask_text(
        parent, "Attach to engines", "The URLs of running engines, separated by spaces:", known
    ):
        try:
            endpoints = tuple(map(parse_endpoint, answer.replace(",", " ").split()))
        except BadInputError as error:
            document.failed.emit(str(error))
            return
        if document.allow(Consent("endpoints", url) for url in endpoints):
            document.choose("the model", engine=Attached.name, endpoints=endpoints)
