"""Reads models for the resident in a child process, where that is heavy.

Hugging Face's library would stay in the resident's memory, which it shares with the engines. Reading a
large header would hold the interpreter while a run's replies are being timed.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct

from edge_tuner.engines.children.jobs import run_job, serve_job
from edge_tuner.machine.far.messages import decode, encode
from edge_tuner.machine.far.signatures import signature_of
from edge_tuner.machine.parts.models import FoundModel, Models
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.project.project import AUTO
from edge_tuner.storage.profiles import bundled_model_names

_NAME = "model reader"


class _Question(Struct, frozen=True, tag=True):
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
        found: FoundModel = _ask_child("find", reference=reference, engine=engine, from_home=from_home)
        return found

    def read_named(
        self, ggufs: list[str], checkpoints: list[str], model: ModelProfile, *, from_home: bool = False
    ) -> NamedFiles:
        if not self._has_job():
            return super().read_named(ggufs, checkpoints, model, from_home=from_home)
        files: NamedFiles = _ask_child(
            "read_named", ggufs=ggufs, checkpoints=checkpoints, model=model, from_home=from_home
        )
        return files

    def variants(self, reference: str) -> list[Variant]:
        variants: list[Variant] = _ask_child("variants", reference=reference)
        return variants


def _ask_child(method: str, **arguments: object) -> Any:
    question = _Question(method, {name: encode(value) for name, value in arguments.items()})
    answer = run_job(__name__, _NAME, question, _Answer, cancelled=lambda: False)
    return decode(answer.result, signature_of(Models, method).result_type)


def _serve(question: _Question, _on_progress: OnProgress) -> _Answer:
    encoded = {name: Raw(value) for name, value in question.arguments.items()}
    arguments = signature_of(Models, question.method).decode_arguments(encoded)
    return _Answer(encode(getattr(Models(), question.method)(**arguments)))


if __name__ == "__main__":
    serve_job(_NAME, _Question, _serve)
