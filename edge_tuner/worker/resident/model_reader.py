"""Reads models for the resident in a child process, where that is heavy.

Hugging Face's library would stay in the resident's memory, which it shares with the engines. Reading a
large header would hold the interpreter while a run's replies are being timed.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct

from edge_tuner.engines.children.jobs import run_job, serve_job
from edge_tuner.machine.far.messages import decode, encode
from edge_tuner.machine.far.signatures import CANCELLED, signature_of
from edge_tuner.machine.parts.models import FoundModel, Models
from edge_tuner.machine.parts.offers import ModelOffers
from edge_tuner.machine.parts.table import PARTS
from edge_tuner.models.offers.lm_studio import lm_studio_folders
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.models.hub_search import HubQuery, HubResult
from edge_tuner.schema.models.offer import DeviceOffers, ModelOffer, Offers
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.project.project import AUTO
from edge_tuner.storage.profiles import bundled_model_names
from edge_tuner.worker.resident.yielding import TimedJob, giving_way

_NAME = "model reader"


class _Question(Struct, frozen=True, tag=True):
    part: str
    method: str
    arguments: dict[str, bytes]


class _Answer(Struct, frozen=True, tag=True):
    result: bytes


class ModelsApart(Models):
    """The resident's `models` part. A child takes a moment to start, so what is light does without one."""

    def __init__(self, has_job: Callable[[], bool]) -> None:
        self._has_job = has_job

    def find(self, reference: str, engine: str = AUTO, *, from_home: bool = False) -> FoundModel:
        is_a_path = reference.startswith(("/", "~", "."))
        if not self._has_job() and (is_a_path or reference in bundled_model_names()):
            return super().find(reference, engine, from_home=from_home)
        found: FoundModel = _ask_child(
            "models", "find", reference=reference, engine=engine, from_home=from_home
        )
        return found

    def read_named(
        self, ggufs: list[str], checkpoints: list[str], model: ModelProfile, *, from_home: bool = False
    ) -> NamedFiles:
        if not self._has_job():
            return super().read_named(ggufs, checkpoints, model, from_home=from_home)
        files: NamedFiles = _ask_child(
            "models", "read_named", ggufs=ggufs, checkpoints=checkpoints, model=model, from_home=from_home
        )
        return files

    def variants(self, reference: str) -> list[Variant]:
        variants: list[Variant] = _ask_child("models", "variants", reference=reference)
        return variants


class OffersApart(ModelOffers):
    """The resident's `offers` part. A download gives way to a job that measures, and can go on after it."""

    def __init__(self, has_job: Callable[[], bool], timed_job: TimedJob) -> None:
        self._has_job = has_job
        self._timed_job = timed_job

    def on_device(self) -> DeviceOffers:
        offers: DeviceOffers = _ask_child("offers", "on_device") if self._has_job() else super().on_device()
        return offers

    def in_lm_studio(self) -> list[ModelOffer]:
        if not (self._has_job() and lm_studio_folders()):
            return super().in_lm_studio()
        offers: list[ModelOffer] = _ask_child("offers", "in_lm_studio")
        return offers

    def in_folder(self, folder: str) -> Offers:
        if not self._has_job():
            return super().in_folder(folder)
        offers: Offers = _ask_child("offers", "in_folder", folder=folder)
        return offers

    def search(self, query: HubQuery, *, cancelled: Callable[[], bool]) -> HubResult:
        result: HubResult = _ask_child("offers", "search", cancelled, query=query)
        return result

    def why_hub_withholds(self, model: ModelProfile) -> str:
        return str(_ask_child("offers", "why_hub_withholds", model=model))

    def download(self, offer: ModelOffer, *, on_progress: OnProgress, cancelled: Callable[[], bool]) -> None:
        is_cancelled = giving_way(self._timed_job, "Downloading", cancelled)
        super().download(offer, on_progress=on_progress, cancelled=is_cancelled)

    def delete(self, location: str, subfolder: str = "", sha256: str = "") -> int:
        return int(_ask_child("offers", "delete", location=location, subfolder=subfolder, sha256=sha256))


def _ask_child(
    part: str, method: str, cancelled: Callable[[], bool] = lambda: False, **arguments: object
) -> Any:
    question = _Question(part, method, {name: encode(value) for name, value in arguments.items()})
    answer = run_job(__name__, _NAME, question, _Answer, cancelled=cancelled)
    return decode(answer.result, signature_of(PARTS[part], method).result_type)


def _serve(question: _Question, _on_progress: OnProgress) -> _Answer:
    part = PARTS[question.part]
    signature = signature_of(part, question.method)
    arguments = signature.decode_arguments({name: Raw(value) for name, value in question.arguments.items()})
    if signature.takes(CANCELLED):
        arguments[CANCELLED] = lambda: False  # The parent ends this process instead.
    return _Answer(encode(getattr(part(), question.method)(**arguments)))


if __name__ == "__main__":
    serve_job(_NAME, _Question, _serve)
