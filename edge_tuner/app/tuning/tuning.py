"""Finds the stored tuning of a set-up, and applies its winner."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning.changes import with_changes
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.trials import Changes, TuningRecord
from edge_tuner.storage.tunings import stored_tunings


class StoredTuning(NamedTuple):
    """A tuning and its folder on this computer, which for a far machine is the mirror."""

    folder: Path
    record: TuningRecord


def engine_names(setup: AnySetup) -> str:
    return ", ".join(service.engine_name for service in setup.services.values())


def _compared_part(project: Project) -> Project:
    """Returns the project without what may change between a stop and its resumption."""
    return replace(project, playground=Project().playground, search=replace(project.search, budget_min=0))


def are_same_for_tuning(ours: Project, theirs: Project) -> bool:
    """Returns whether a tuning of one project is also a tuning of the other."""
    return _compared_part(ours) == _compared_part(theirs)


def is_about(record: TuningRecord, setup: AnySetup) -> bool:
    """Returns whether a tuning was made of this set-up's engine and settings."""
    return record.engine == engine_names(setup) and are_same_for_tuning(record.project, setup.project)


def last_tuning(setup: AnySetup) -> StoredTuning | None:
    """Returns the newest tuning of these very settings, finished or not, or None if there is none."""
    stored = (StoredTuning(*found) for found in stored_tunings(setup.host.machine.address))
    return next((tuning for tuning in stored if is_about(tuning.record, setup)), None)


def changes_to_apply(record: TuningRecord) -> Changes:
    """Returns the winner's changes with any proposed chunk constants. Without a winner there are none."""
    if not record.finding or record.finding.outcome == "none":
        return {}
    chunk_changes = record.chunks.changes if record.chunks else {}
    return record.candidates[record.finding.winner].changes | chunk_changes


def applied(record: TuningRecord, setup: AnySetup) -> Project:
    """Returns the set-up's project with a tuning's changes."""
    return with_changes(setup, changes_to_apply(record))
