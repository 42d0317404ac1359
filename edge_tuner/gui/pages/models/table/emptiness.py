"""What stands in place of the table when the user's words leave no row: why, and the way on."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from edge_tuner.app.models.listing import Narrowing
from edge_tuner.gui.pages.models.work.hub_search import HubSearch
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.notices import NoticeAction
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.tasks.table import TASKS


class Emptiness(NamedTuple):
    text: str
    advice: NoticeAction | None = None


def of_another_task(
    document: ProjectDocument, offers: Iterable[ModelOffer], narrowing: Narrowing
) -> Emptiness | None:
    """Explains words that name a model, but none for the task that is being chosen for."""
    others = (
        offer for offer in offers if offer.model.task != document.setup.task and narrowing.admits(offer)
    )
    if not (narrowing.words and (offer := next(others, None))):
        return None
    task = TASKS[offer.model.task]
    text = f"{offer.title} is for {task.label.lower()}, and this list is for {document.task.label.lower()}."
    if not document.services:
        take = partial(document.choose_model, offer.title, offer.reference)
        return Emptiness(text, NoticeAction(f"Take {offer.title}", take))
    having = [name for name, setup in document.whole.services.items() if setup.task == task.name]
    if having:
        return Emptiness(text, NoticeAction(f"Choose for {having[0]}", partial(document.select, having[0])))
    return Emptiness(f"{text} Add a service for it in the Service menu.")


def of_no_match(narrowing: Narrowing, search: HubSearch, list_all: Callable[[], object]) -> Emptiness:
    if search.skipped:
        text = f"{search.skipped[0].reference}: {search.skipped[0].reason}"
    elif narrowing.is_on_device:
        text = "No such model has been downloaded yet."
    elif search.trouble:
        text = "Hugging Face could not be searched, and no offline model has all of these words. Try fewer."
    else:
        text = "No model has all of these words. Try fewer, such as only its name."
    return Emptiness(text, NoticeAction("List all models", list_all))
