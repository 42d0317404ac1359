"""One page of a search: the repositories, then their files, then each model's headers."""

import queue
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from edge_tuner.models.hub.repository import HUB_REFERENCE
from edge_tuner.models.hub.search.client import GatedError, HubClient, HubTroubleError
from edge_tuner.models.hub.search.listing import Listing, Repository
from edge_tuner.models.hub.search.reading import ListedRepository
from edge_tuner.models.hub.search.wishes import Wish
from edge_tuner.models.offers.families import offer_of
from edge_tuner.models.offers.suitability import why_not_offered
from edge_tuner.schema.errors import BadInputError, CancelledError
from edge_tuner.schema.models.hub_search import HubQuery, HubResult, HubTrouble, Obstacle
from edge_tuner.schema.models.offer import ModelOffer, Skipped

OnOffers = Callable[[list[ModelOffer]], object]
_Step = Callable[[], object]

_SHORTEST_TEXT = 2
_LONGEST_TEXT = 300
_THREADS = 4
_LOOK_EVERY_S = 0.05


def search(query: HubQuery, on_offers: OnOffers, cancelled: Callable[[], bool]) -> HubResult:
    """Calls `on_offers`, on the caller's thread, with each model as soon as its headers have been read."""
    if len(query.text) > _LONGEST_TEXT:
        message = f"A search may have at most {_LONGEST_TEXT} characters."
        return HubResult(trouble=HubTrouble(Obstacle.REFUSED, message))
    wish = Wish.of(replace(query, text=query.text.encode(errors="replace").decode()))
    if len(wish.words) < _SHORTEST_TEXT:
        return HubResult()
    return _Search(wish, query.page).run(on_offers, cancelled)


class _Search:
    """Its steps wait in one queue, so every repository shows one model before any shows a second.

    The threads are left behind when it is cancelled, since one may be waiting for a silent server. They
    make no further request.
    """

    def __init__(self, wish: Wish, page: str) -> None:
        self._wish = wish
        self._page = page
        self._steps: queue.Queue[_Step | None] = queue.Queue()
        self._news: queue.SimpleQueue[ModelOffer | Exception | None] = queue.SimpleQueue()
        self._has_ended = threading.Event()
        self._order: list[str] = []  # the repositories, as the Hub ranks them
        self._skipped: list[Skipped] = []
        self._trouble: HubTrouble | None = None
        self._next_page = page  # If it cannot be listed, it is the one to ask for again.

    def run(self, on_offers: OnOffers, cancelled: Callable[[], bool]) -> HubResult:
        self._steps.put(self._list_repositories)
        for work in (self._announce_end, *[self._take_steps] * _THREADS):
            threading.Thread(target=work, name="hub search", daemon=True).start()
        try:
            offers = self._gather(on_offers, cancelled)
        finally:
            self._has_ended.set()
        offers.sort(key=lambda offer: (self._order.index(offer.model.hub_id), offer.size_bytes))
        skipped = sorted(self._skipped, key=lambda entry: entry.reference)
        return HubResult(
            offers=tuple(offers), skipped=tuple(skipped), next_page=self._next_page, trouble=self._trouble
        )

    def _gather(self, on_offers: OnOffers, cancelled: Callable[[], bool]) -> list[ModelOffer]:
        offers: list[ModelOffer] = []
        while not cancelled():
            try:
                news = self._news.get(timeout=_LOOK_EVERY_S)
            except queue.Empty:
                continue
            if news is None:
                return offers
            if isinstance(news, Exception):
                raise news
            offers.append(news)
            on_offers([news])
        raise CancelledError("The search was cancelled.")

    def _take_steps(self) -> None:
        for step in iter(self._steps.get, None):
            try:
                if not self._has_ended.is_set():
                    step()
            except HubTroubleError as error:
                self._note_trouble(error.trouble)
            except Exception as error:  # It is raised again on the caller's thread.
                self._news.put(error)
            finally:
                self._steps.task_done()

    def _announce_end(self) -> None:
        self._steps.join()
        self._news.put(None)
        for _ in range(_THREADS):
            self._steps.put(None)

    def _note_trouble(self, trouble: HubTrouble) -> None:
        self._trouble = self._trouble or trouble

    def _list_repositories(self) -> None:
        client = HubClient(self._has_ended.is_set)  # Loading the library takes a moment, so it is a step too.
        listing = Listing(client, self._wish, self._note_trouble)
        page = listing.repositories(self._page)
        self._next_page = page.next_page
        self._order = [repository.id for repository in page.repositories]
        for repository in page.repositories:
            self._steps.put(partial(self._list_files, client, listing, repository))

    def _list_files(self, client: HubClient, listing: Listing, repository: Repository) -> None:
        is_gated = bool(repository.gated)
        try:
            if is_gated and not client.has_token:
                raise GatedError(repository.id)
            listed = ListedRepository(client, repository.id, listing.files(repository))
        except BadInputError as error:
            self._skipped.append(Skipped(repository.id, str(error), isinstance(error, GatedError)))
            return
        files = self._wish.models_in(repository.id, listed.files)
        if not files and repository.id.lower() == self._wish.hub_id.lower():
            self._skipped.append(
                Skipped(repository.id, "It has no model that an engine could serve for this.")
            )
        # The first model's vocabulary is usually that of the others, which then need not read it.
        if files and self._offer(listed, files[0], is_gated):
            for file in files[1:]:
                self._steps.put(partial(self._offer, listed, file, is_gated))

    def _offer(self, listed: ListedRepository, file: str, is_gated: bool) -> bool:
        """Returns whether the repository's other models may be read."""
        reference = f"{listed.hub_id}:{file}" if file else listed.hub_id
        try:
            if not HUB_REFERENCE.fullmatch(reference):
                raise BadInputError("Its name has a space in it, so a project cannot name it.")
            model = listed.recalled_model(file) or listed.read_model(file)
        except GatedError as error:
            self._skipped.append(Skipped(listed.hub_id, str(error), gated=True))
            return False
        except BadInputError as error:
            self._skipped.append(Skipped(reference, str(error)))
            return True
        if reason := why_not_offered(model):
            self._skipped.append(Skipped(reference, reason))
        elif model.task != self._wish.task:
            self._skipped.append(Skipped(reference, f"Its task is {model.task}, not {self._wish.task}."))
        else:
            self._news.put(replace(offer_of(model, reference), sha256=listed.sha256(file), gated=is_gated))
        return True
