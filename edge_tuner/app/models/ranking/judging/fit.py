"""The planner's verdict on a row, and what else could keep the project from using it."""

import re

from edge_tuner.app.models.ranking.rows import Basis, Fit
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.services.verdict import services_verdict
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import verdict
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE, ModelProfile
from edge_tuner.schema.run.running import Running

# By whether it fits, and whether it is tight.
_WORDS = {
    (True, False): ("Fits", "Probably fits"),
    (True, True): ("Tight", "Probably tight"),
    (False, False): ("Too large", "Probably not"),
}
_TEXT_TO_SPEECH = re.compile(r"\bTTS\b", re.IGNORECASE)
_ENGLISH = "en"
_VOICE_LOCALE = re.compile(r"(?<![A-Za-z])([a-z]{2,3})_[A-Z]{2}-")  # as Piper's voices are named
_ENGLISH_WHISPER = re.compile(r"\.en\b|distil-whisper", re.IGNORECASE)


def fit_of(whole: AnySetup) -> Fit:
    if isinstance(whole, Setup):
        said = verdict(whole)
        tight = whole.plan.tight
        is_certain = whole.plan.is_certain
    else:
        said = services_verdict(whole)
        tight = whole.tight
        is_certain = all(pool.is_certain for pool in (whole.pools if whole.fits else whole.pools[:1]))
    fits = whole.fits
    certain_word, probable_word = _WORDS[fits, tight]
    basis: Basis = "predicted" if is_certain else "assumed"
    if is_certain and all(service.plan.learned for service in whole.services.values()):
        basis = "measured"
    return Fit(
        fits, tight, is_certain, said.tone, certain_word if is_certain else probable_word, said.text, basis
    )


def lacks_engine(setup: Setup) -> bool:
    """Returns whether the project wants a real engine, and its machine has none for this model."""
    if setup.resolved.other_device or setup.project.engine == Running.SIMULATED.value:
        return False
    return setup.simulated or not setup.installation.program


def obstacle_to(setup: Setup, before: Setup) -> str:
    """Returns a sentence on why a model that fits is no use in the place of `before`, or nothing."""
    plan = setup.plan
    if plan.refusals:
        return plan.refusals[0]
    if not plan.model.generates:
        return "It does not generate text."
    if obstacle := setup.kind.obstacle(plan.device):
        return f"On this device, {setup.kind.label} {obstacle}."
    if _writes_speech_tokens(plan.model) and not _writes_speech_tokens(before.resolved.model):
        return "It writes tokens of speech, and not answers."
    language = only_language(plan.model)
    if language and language != _wanted_language(before):
        return f"It is for the language {language} only."
    return ""


def _writes_speech_tokens(model: ModelProfile) -> bool:
    """The language model inside a speech model, such as Spark-TTS's, is served like any that chats."""
    return model.task == CHAT and bool(_TEXT_TO_SPEECH.search(model.name))


def only_language(model: ModelProfile) -> str:
    """Returns the code of a speech model's one language, where its name shows that it has only one."""
    if model.task == SPEAK and (locale := _VOICE_LOCALE.search(model.name)):
        return locale[1]
    return _ENGLISH if model.task == TRANSCRIBE and _ENGLISH_WHISPER.search(model.name) else ""


def _wanted_language(setup: Setup) -> str:
    """Returns the language that a speech model must have, or nothing if it must have them all.

    The bundled texts are English. The user's own recordings may be in any language.
    """
    load = setup.project.workload
    own = only_language(setup.resolved.model)
    stated = load.spoken_language.lower()[:2]
    if setup.task == TRANSCRIBE:
        return stated or own or ("" if load.source else _ENGLISH)
    return own or stated or _ENGLISH
