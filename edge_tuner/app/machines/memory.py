"""A far machine's last answers, which stand in for it while it cannot be reached. They are only a cache."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from edge_tuner.kinds.table import kind_of_name, name_of_kind
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.machines import machine_folder

T = TypeVar("T")

_log = logging.getLogger(__name__)


def asked_or_recalled(machine: Machine, question: str, answer_type: type[T], ask: Callable[[], T]) -> T:
    """Returns what `ask` gets from the machine, or its last answer if it cannot be reached."""
    try:
        answer = ask()
    except UnreachableError:
        if (last := recall(machine, question, answer_type)) is None:
            raise
        return last
    remember(machine, question, answer)
    return answer


def remember(machine: Machine, question: str, answer: object) -> None:
    if machine.is_local:
        return
    try:
        write_files({_path(machine, question): msgspec.json.encode(answer, enc_hook=name_of_kind).decode()})
    except EdgeTunerError as error:
        _log.warning("An answer of %s was not kept: %s", machine.label, error)


def recall(machine: Machine, question: str, answer_type: type[T]) -> T | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        kept = _path(machine, question).read_bytes()
        return msgspec.json.decode(kept, type=answer_type, dec_hook=kind_of_name)
    return None


def _path(machine: Machine, question: str) -> Path:
    name = hashlib.sha256(ascii(question).encode()).hexdigest()[:24]
    return machine_folder(machine.address) / "answers" / f"{name}.json"
