"""The other files of a model, which a tuning with a quality floor measures, and what it says of them."""

from collections.abc import Iterator

from edge_tuner.quality.wording import format_kl
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.quality import SearchedFile
from edge_tuner.schema.run.trials import MODEL_KEY, Changes, TuningRecord
from edge_tuner.search.rig import key_of

_HOW_TO_MEASURE = "`edge-tuner quality` measures it."


def file_changes(record: TuningRecord) -> list[Changes]:
    """Returns a change for each other file above the floor, the smallest first."""
    allowed = (file for file in _other_files(record) if not file.why_left_out)
    by_size = sorted(allowed, key=lambda file: file.model.file_bytes)
    return [{key_of(file.service, MODEL_KEY): file.reference} for file in by_size]


def file_caveats(record: TuningRecord, changes: Changes) -> Iterator[str]:
    """Gives a sentence on the loss of each file that these changes take."""
    for file in record.model_files:
        if file.loss and changes.get(key_of(file.service, MODEL_KEY)) == file.reference:
            about = "about " if file.loss.is_assumed else ""
            loss = f"{file.model.name} has a KL divergence of {about}{format_kl(file.loss.kl_divergence)}."
            yield f"{loss} {file.loss.note}"


def floor_lines(record: TuningRecord) -> Iterator[str]:
    """Gives sentences on the files that were left out or not tried, and on what the floor rests on."""
    if not record.model_files:
        return
    others = _other_files(record)
    if not others:
        yield "The device has no other file of the model, so the quality floor left nothing to choose."
    elif record.simulated:
        yield "Other files of the model are tried only on real engines."
        return
    for file in others:
        if file.why_left_out:
            yield f"{file.model.name} was left out: {file.why_left_out}."
    allowed = [file for file in others if not file.why_left_out]
    if record.finding and (unlisted := [file.model.name for file in allowed if not _is_listed(file, record)]):
        yield f"Above the quality floor, but not fitting with the best settings: {', '.join(unlisted)}."
    if assumed := [file.model.name for file in allowed if file.loss and file.loss.is_assumed]:
        yield f"The quality floor rests on an assumed loss for {', '.join(assumed)}. {_HOW_TO_MEASURE}"


def files_json(record: TuningRecord) -> list[dict[str, object]]:
    return [
        {
            "service": file.service,
            "model": file.reference,
            "kl_divergence": file.loss and file.loss.kl_divergence,
            "basis": file.loss and ("assumed" if file.loss.is_assumed else "measured"),
            "left_out": file.why_left_out,
        }
        for file in record.model_files
    ]


def _other_files(record: TuningRecord) -> list[SearchedFile]:
    projects = service_projects(record.project)
    return [file for file in record.model_files if file.reference != projects[file.service].model]


def _is_listed(file: SearchedFile, record: TuningRecord) -> bool:
    key = key_of(file.service, MODEL_KEY)
    return any(candidate.changes.get(key) == file.reference for candidate in record.candidates)
