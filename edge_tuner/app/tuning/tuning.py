"""Finds the stored tuning of a set-up, and applies its winner or another measured set-up."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning.changes import planned_with_models, with_changes, with_settings_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.trials import CURRENT, Changes, TuningRecord
from edge_tuner.search.tuner.scores import runs_of
from edge_tuner.search.wording import listed_candidates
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


def winner_number(record: TuningRecord) -> int | None:
    """Returns the number of the set-up that the verdict advises, or None if it advises no change."""
    if not (record.finding and changes_to_apply(record)):
        return None
    return listed_candidates(record).index(record.finding.winner)


def measured_numbers(record: TuningRecord) -> list[int]:
    """Returns the numbers of the set-ups that have completed a trial. Any of them can be applied."""
    return [number for number, index in enumerate(listed_candidates(record)) if any(runs_of(record, index))]


def applied(record: TuningRecord, setup: AnySetup, number: int) -> Project:
    """Returns the project that was tuned, with the changes of a measured set-up. Raises BadInputError."""
    if number not in (numbers := measured_numbers(record)):
        choices = ", ".join(map(str, numbers)) or "none yet"
        raise BadInputError(f"The tuning measured no set-up {number}. Those that it measured: {choices}.")
    candidate = record.candidates[listed_candidates(record)[number]]
    changes = changes_to_apply(record) if number == winner_number(record) else candidate.changes
    tuned = replace(record.project, playground=setup.project.playground, search=setup.project.search)
    return with_changes(planned_with_models(setup, tuned, record.model_files), changes)


def applied_setup(record: TuningRecord, setup: AnySetup, number: int) -> AnySetup:
    """Returns what `applied` does, planned. It asks no machine, even where the model's file changes."""
    return planned_with_models(setup, applied(record, setup, number), record.model_files)


def _has_models_of(record: TuningRecord, setup: AnySetup) -> bool:
    """Returns whether each service has the model that it was tuned with, or a file that the tuning knew."""
    tuned = service_projects(record.project)
    known = {(name, project.model) for name, project in tuned.items()}
    known |= {(file.service, file.reference) for file in record.model_files}
    own = {(name, service.project.model) for name, service in setup.services.items()}
    return tuned.keys() == setup.services.keys() and own <= known


def number_in_use(record: TuningRecord, setup: AnySetup) -> int | None:
    """Returns which of a tuning's set-ups the project is now, or None if it has changed in another way."""
    if is_about(record, setup):
        return CURRENT
    if not (_has_models_of(record, setup) and record.engine == engine_names(setup)):
        return None
    if not are_same_for_tuning(with_settings_of(setup.project, record.project), setup.project):
        return None
    numbers = measured_numbers(record)
    return next((number for number in numbers if applied(record, setup, number) == setup.project), None)


def tuning_to_choose_from(setup: AnySetup) -> TuningRecord:
    """Returns the newest tuning of these settings, or the one that they came from. Raises BadInputError."""
    for _, record in stored_tunings(setup.host.machine.address):
        if measured_numbers(record) and number_in_use(record, setup) is not None:
            return record
    raise BadInputError("No tuning of these settings has measured a set-up. Give the options that it had.")
