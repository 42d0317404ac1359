"""Lists the repositories that answer a search, and the files in each. Answers are kept for a while."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from edge_tuner.models.hub.repository import HUB_REFERENCE
from edge_tuner.models.hub.search.client import HubClient, HubTroubleError
from edge_tuner.models.hub.search.wishes import Wish
from edge_tuner.models.offers.suitability import is_for_mlx
from edge_tuner.models.remembered import recall, remember
from edge_tuner.models.speech.voice import CATALOGUE
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.hub_search import HubTrouble
from edge_tuner.schema.plan.model import CHAT, PIPER_VOICE, SPEAK, TRANSCRIBE

_REPOSITORIES_A_LIST = 6
_MOST_USELESS_PAGES = 3  # that are passed over, before a page is shown empty
_MOST_PAGES_OF_FILES = 10  # of 1,000 each
_FRESH_FOR_S = 600
_FIELDS = ("sha", "gated", "pipeline_tag", "siblings")
# The Hub's names for the tasks. Many repositories of GGUF files name none.
_PIPELINE_TAGS = {
    CHAT: ("text-generation", "image-text-to-text", "audio-text-to-text", "any-to-any", "translation"),
    SPEAK: ("text-to-speech",),
    TRANSCRIBE: ("automatic-speech-recognition",),
}


class _Sibling(Struct):
    rfilename: str


class Repository(Struct):
    """As the Hub's API has it."""

    id: str
    sha: str | None = None  # its latest commit
    gated: bool | str | None = False  # "auto" or "manual" where it is
    pipeline_tag: str | None = None
    siblings: list[_Sibling] | None = None  # its files, without their sizes


class _LargeFile(Struct):
    oid: str = ""


class ListedFile(Struct):
    path: str
    type: str = "file"
    size: int = 0
    oid: str = ""
    lfs: _LargeFile | None = None

    @property
    def sha256(self) -> str:
        """The Hub masks it in a gated repository."""
        return self.lfs.oid if self.lfs and re.fullmatch(r"[0-9a-f]{64}", self.lfs.oid) else ""


class RepositoryPage(NamedTuple):
    repositories: list[Repository]
    next_page: str


class _Kept(Struct):
    asked_at: float
    content: msgspec.Raw
    next_query: str


class Listing:
    """One search's questions to the API. Where the Hub cannot be asked, an older answer stands in."""

    def __init__(self, client: HubClient, wish: Wish, on_trouble: Callable[[HubTrouble], object]) -> None:
        self._client = client
        self._wish = wish
        self._on_trouble = on_trouble

    def repositories(self, page: str) -> RepositoryPage:
        """A page is the query of each list that has more, with spaces between them."""
        if not page and (named := self._named_repository()):
            return RepositoryPage([named], "")
        found: dict[str, Repository] = {}
        if not page and PIPER_VOICE in self._wish.formats:  # Its name says nothing of the voices in it.
            found[CATALOGUE] = Repository(CATALOGUE)
        next_queries = []
        for query in page.split() or self._first_queries():
            repositories, next_query = self._useful_page(query)
            found |= {repository.id: repository for repository in repositories}
            next_queries.append(next_query)
        return RepositoryPage(list(found.values()), " ".join(filter(None, next_queries)))

    def files(self, repository: Repository) -> dict[str, ListedFile]:
        found: dict[str, ListedFile] = {}
        query = "recursive=true"
        for _ in range(_MOST_PAGES_OF_FILES):
            path = f"models/{repository.id}/tree/main"
            files, query = self._ask(path, query, list[ListedFile], repository.id, repository.sha or "")
            found |= {file.path: file for file in files if file.type == "file"}
            if not query:
                break
        return found

    def _named_repository(self) -> Repository | None:
        """A text with a slash may also be a name that is only half typed."""
        hub_id = self._wish.hub_id
        if _is_hub_id(hub_id):
            with suppress(BadInputError):
                query = urlencode({"expand": _FIELDS}, doseq=True)
                repository: Repository = self._ask(f"models/{hub_id}", query, Repository, hub_id)[0]
                return repository if _is_hub_id(repository.id) else None
        return None

    def _first_queries(self) -> list[str]:
        """Each format of chat model has its own list, or the originals would crowd out the GGUF files."""
        wish = self._wish
        narrowings = [{"pipeline_tag": tag} for tag in _PIPELINE_TAGS.get(wish.task, ())]
        if wish.task == CHAT:
            narrowings = [{"filter": weights_format} for weights_format in wish.formats]
        shared = {"search": wish.words, "sort": "downloads", "limit": _REPOSITORIES_A_LIST, "expand": _FIELDS}
        return [urlencode({**shared, **narrowing}, doseq=True) for narrowing in narrowings]

    def _useful_page(self, query: str) -> tuple[list[Repository], str]:
        for _ in range(_MOST_USELESS_PAGES):
            repositories, query = self._ask("models", query, list[Repository])
            useful = list(filter(self._may_answer, repositories))
            if useful or not query:
                break
        return useful, query

    def _may_answer(self, repository: Repository) -> bool:
        if not _is_hub_id(repository.id) or is_for_mlx(repository.id):
            return False
        if repository.pipeline_tag and repository.pipeline_tag not in _PIPELINE_TAGS[self._wish.task]:
            return False
        if not repository.siblings:
            return True
        return bool(self._wish.models_in(repository.id, {file.rfilename: 0 for file in repository.siblings}))

    def _ask(
        self, path: str, query: str, content_type: Any, hub_id: str = "", commit: str = ""
    ) -> tuple[Any, str]:
        """Returns the content and the next page's query. What is true of one commit stays true."""
        key = ("listing", self._client.endpoint, self._client.has_token, path, query, commit)
        kept: _Kept | None = recall(key, _Kept)
        earlier = _decoded(kept, content_type) if kept else None
        if kept and earlier and (commit or 0 <= time.time() - kept.asked_at < _FRESH_FOR_S):
            return earlier
        try:
            answer = self._client.ask(path, query, content_type, hub_id)
        except HubTroubleError as error:
            if not earlier:
                raise
            self._on_trouble(error.trouble)
            return earlier
        remember(key, _Kept(time.time(), msgspec.Raw(msgspec.json.encode(answer.content)), answer.next_query))
        return answer


def _decoded(kept: _Kept, content_type: Any) -> tuple[Any, str] | None:
    with suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(kept.content, type=content_type), kept.next_query
    return None


def _is_hub_id(text: str) -> bool:
    """It goes into addresses and into the project, and the Hub's library raises for these marks."""
    named = HUB_REFERENCE.fullmatch(text)
    return bool(named and not named[2] and ".." not in text and "--" not in text)
