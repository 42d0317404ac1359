"""Reads what has been measured, on this computer or on a project's machine."""

import logging
from collections.abc import Iterable
from pathlib import PurePosixPath

import msgspec

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.quality import sizes_in
from edge_tuner.quality.known import KnownQuality
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.run.quality import QualityResult
from edge_tuner.storage.quality import keep_result_if_newer, quality_folder, read_result, stored_results

_log = logging.getLogger(__name__)


def read_known_quality(machine: Machine, models: Iterable[ModelProfile]) -> KnownQuality:
    """Returns all results, and which of them are of these models on the machine. It blocks.

    A result from any machine counts. For one that cannot be reached, no file is recognised.
    """
    here = stored_results()
    try:
        there = machine.quality.known(list(models), sorted(sizes_in(here)))
    except UnreachableError:
        return KnownQuality(tuple(here))
    if not machine.is_local:
        for problem in mirror_quality(machine, there.results):
            _log.warning("%s", problem)
    return KnownQuality(tuple(dict.fromkeys((*here, *there.results))), there.hashes)


def mirror_quality(machine: Machine, results: Iterable[QualityResult]) -> list[str]:
    """Copies a far machine's results among this computer's own. Returns what went wrong."""
    try:
        for result in results:
            keep_result_if_newer(result)
    except EdgeTunerError as error:
        return [f"The quality that {machine.label} measured could not be copied to this machine. {error}"]
    return []


def has_quality_copy(original: PurePosixPath, text: str) -> bool:
    """Tells whether this computer has a far machine's result too, or a later one of the same files."""
    copy = read_result(quality_folder() / original.name)
    try:
        return bool(copy and copy.made >= msgspec.json.decode(text, type=QualityResult).made)
    except msgspec.DecodeError:
        return False
