"""The voices or the model that a speech service offers its clients, and their languages."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from edge_tuner.models.speech.languages import LANGUAGES, whisper_languages
from edge_tuner.protocols.protocol import EngineClient
from edge_tuner.protocols.wyoming.client import WyomingClient
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import SPEAK
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.tasks.speak import ordered_voice


class Offer(NamedTuple):
    """`ServedService` keeps one, since an engine cannot be asked while it works or is replaced."""

    name: str  # of the model, or of the voice that speaks unless a client chooses another
    languages: tuple[str, ...]
    choices: Mapping[str, tuple[str, ...]] = {}  # the voices that a client may choose, with their languages

    def language_code(self, asked: str) -> str:
        """Returns the model's own code for a language such as en-US. An engine would fail on any other."""
        for code in (asked, _without_region(asked)):
            if not asked or code in self.languages:
                return code
        known = ", ".join(self.languages)
        raise BadInputError(f"{self.name} does not know the language {asked[:40]!r}. It knows {known}.")


def offer_of(order: SessionOrder, client: EngineClient, model_name: str) -> Offer:
    """Where nothing tells its languages, a service offers all of Whisper's, so no client rules it out."""
    model = order.plan.model
    wyoming = client if isinstance(client, WyomingClient) else None
    listed = wyoming.languages_offered(model.task) if wyoming else {}
    any_listed = tuple(sorted({language for languages in listed.values() for language in languages}))
    if model.task != SPEAK:
        # faster-whisper lists every language, even for a model that knows only English.
        languages = whisper_languages(model) if order.follows_plan else any_listed
        return Offer(model_name, languages or LANGUAGES)
    choices = listed if wyoming and wyoming.takes_voice_names else {}
    name = ordered_voice(order).fields.get("voice") or model_name
    if wyoming and name not in choices:
        name = model_name
    return Offer(name, listed.get(name) or any_listed or LANGUAGES, choices)


def _without_region(language: str) -> str:
    return re.split(r"[-_]", language.strip().lower())[0]
