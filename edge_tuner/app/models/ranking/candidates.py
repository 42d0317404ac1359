"""Gathers the offers that one question is about."""

from typing import NamedTuple

from edge_tuner.app.models.offers.merging import merged
from edge_tuner.app.models.offers.offline import named_offers, offline_offers
from edge_tuner.app.models.offers.search import search_hub
from edge_tuner.app.models.offers.words import matches
from edge_tuner.app.project.services.assistant import usual_service
from edge_tuner.app.project.setup import Setup
from edge_tuner.kinds.kind import Kind
from edge_tuner.schema.models.hub_search import HubQuery
from edge_tuner.schema.models.offer import Offers
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.storage.profiles import bundled_model, bundled_model_names


class Question(NamedTuple):
    """Which models to rank. With no candidate and no search, it is all that are known offline."""

    candidates: Offers = Offers()
    search: str = ""
    kind: Kind | None = None  # Unless they are candidates, only the models that it serves are ranked.


def starting_model(task: str, kind: Kind | None) -> str | None:
    """Returns a bundled model for a project that names none, and only says its task or its kind."""
    task = task or (next(iter(kind.tasks)) if kind else CHAT)
    usual = usual_service(task)[1].model
    for name in (usual, *bundled_model_names()):
        model = bundled_model(name)
        if model.task == task and (not kind or kind.serves(model)):
            return name
    return None


def offers_for(setup: Setup, question: Question) -> Offers:
    """Asks the machine, and for a search also Hugging Face. Trouble with either becomes the note."""
    candidates = question.candidates
    if candidates.offers and not question.search:
        return candidates
    machine = setup.host.machine
    kind = question.kind
    offline = offline_offers(machine, engine=setup.project.engine)
    if question.search:
        result = search_hub(
            machine, HubQuery(question.search, setup.task, tuple(kind.formats) if kind else ())
        )
        found = merged((offer for offer in offline.offers if matches(offer, question.search)), result.offers)
        skipped = result.skipped
        note = f"{offline.note} {result.trouble.message if result.trouble else ''}".strip()
    else:
        own = named_offers(machine, [] if setup.attached else [setup.project.model], setup.project.engine)
        found = merged(offline.offers, own.offers)
        skipped = offline.skipped
        note = offline.note
    served = (offer for offer in found if not kind or kind.serves(offer.model))
    return Offers(tuple(merged(candidates.offers, served)), (*candidates.skipped, *skipped), note)
