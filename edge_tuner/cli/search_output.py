"""Prints what a search found, for the command that started it and for one that only followed it."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.app.tuning.calibrations import CalibrationStatus
from edge_tuner.app.tuning.searches import SearchProgress
from edge_tuner.app.tuning.tuning import StoredTuning, changes_to_apply, measured_numbers
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.machine.machine import Machine
from edge_tuner.quality.wording import method_lines, result_table, results_json
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.run.quality import QualityResult
from edge_tuner.schema.run.trials import MODEL_KEY, Capacity, Changes
from edge_tuner.schema.search_messages import CALIBRATION
from edge_tuner.schema.units import format_seconds
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search import wording
from edge_tuner.search.calibration.wording import cost_table, grounds
from edge_tuner.search.capacity import with_answer
from edge_tuner.search.rig import StoppedError
from edge_tuner.storage.tunings import CAPACITY_FILE, read_capacity, read_tuning

_RESUME_ADVICE = "Add --resume to the command to go on."


def report_search(search: SearchProgress, *, as_json: bool, applying: bool = False) -> int:
    """Prints the outcome of a search that has ended, and returns the exit status. It raises a failure.

    `applying` says that the caller will write a tuning's winner into the project.
    """
    if search.quality and not (search.error and as_json):
        _print_quality(search.quality, as_json=as_json)
    if error := search.error:
        raise type(error)(f"{error}\n{_RESUME_ADVICE}") if search.tuning else error
    if search.tuning:
        _print_tuning(search.tuning, as_json=as_json, applying=applying, stopped=search.stopped)
    elif search.capacity:
        print_capacity(with_answer(search.capacity), as_json=as_json)
    elif search.kind == CALIBRATION:
        print_calibrations(made_calibrations(search), search.project.device, as_json=as_json)
    elif not search.quality:
        raise StoppedError
    return StoppedError.exit_status if search.stopped else 0


def made_calibrations(search: SearchProgress) -> dict[str, CalibrationStatus]:
    """Returns each service's calibration. It raises if the search failed or was stopped."""
    if search.error or search.stopped:
        raise search.error or StoppedError()
    return {name: CalibrationStatus(calibration) for name, calibration in search.calibrations.items()}


def _print_tuning(tuning: StoredTuning, *, as_json: bool, applying: bool, stopped: bool) -> None:
    folder, record = tuning
    changes = changes_to_apply(record)
    if as_json:
        applied = bool(applying and changes)
        print_json(wording.tuning_json(record) | {"applied": applied, "folder": str(folder)})
    elif record.candidates:
        print_table(wording.finalist_rows(record), wording.finalist_header(record))
        say("\n".join((wording.method(record), *wording.verdict_lines(record), f"Stored in {folder}")))
    if not record.finding:
        tell(f"{'It was stopped' if stopped else 'The budget ran out'}. {_RESUME_ADVICE}")
    elif changes and not applying:
        _tell_how_to_take(changes)
    if len(measured_numbers(record)) > 1 and not as_json:
        tell("To write any measured set-up into a project file, repeat the command with --take NUMBER.")


def _tell_how_to_take(changes: Changes) -> None:
    words = []
    for key, value in changes.items():
        service, _, own_key = key.rpartition(".")
        if own_key != MODEL_KEY:
            words += ["--set", f"{key}={value}"]
        else:
            words += ["--service", f"{service}={value}"] if service else ["--model", str(value)]
    tell(f"To take it: {shlex.join(words)}")


def tell_of_fetched_searches(machine: Machine, folders: Sequence[Path], problems: Sequence[str]) -> None:
    """Gives the outcome of the latest search that ended on a far machine with no client to show it."""
    if folders:
        latest = folders[-1]
        others = f" and {len(folders) - 1} more" if folders[1:] else ""
        tell(f"Fetched a search{others} from {machine.label}, into {latest}")
        with suppress(BadInputError):  # It may have failed before it had a record.
            _tell_outcome(latest)
    for problem in problems:
        tell(f"Warning: {problem}")


def _tell_outcome(folder: Path) -> None:
    if (folder / CAPACITY_FILE).exists():
        tell(read_capacity(folder).text)
        return
    record = read_tuning(folder)
    tell("\n".join(wording.verdict_lines(record)))
    if changes := changes_to_apply(record):
        _tell_how_to_take(changes)


def _print_quality(results: Mapping[str, QualityResult], *, as_json: bool) -> None:
    if as_json:
        print_json(results_json(results))
    else:
        print_table(*result_table(results))
        say("\n".join(method_lines(results)))


def print_capacity(capacity: Capacity, *, as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(capacity))
    else:
        print_table(*wording.capacity_table(capacity))
        say(capacity.text)


def print_calibrations(statuses: Mapping[str, CalibrationStatus], device: str, *, as_json: bool) -> None:
    """Raises for a service that has none. `device` is what a project would call theirs."""
    as_keys = {}
    for name, status in statuses.items():
        calibration = status.required()
        if status.problem:
            tell(f"Warning: it is stale: {status.problem}")
        if status.warning:
            tell(f"Warning: {status.warning}")
        as_keys[name] = _calibration_json(calibration, status.problem, device)
        if not as_json:
            _print_calibration(calibration)
    if as_json:
        print_json(as_keys.get(ONLY_SERVICE) or {"services": as_keys})


def _calibration_json(calibration: Calibration, why_stale: str, device: str) -> dict[str, object]:
    keys = (
        "made",
        "engine",
        "engine_version",
        "model",
        "power_mode",
        "error",
        "took_s",
        "probes",
        "runs",
        "other_load",
    )
    return {key: getattr(calibration, key) for key in keys} | {"stale": why_stale, "device": device}


def _print_calibration(calibration: Calibration) -> None:
    engine = f"{calibration.engine} {calibration.engine_version}".strip()
    took = format_seconds(calibration.took_s)
    say(f"{calibration.model} on {engine} and {calibration.device.title}, measured in {took}.")
    if calibration.speeds.by_cores:
        print_table(*cost_table(calibration))
    if calibration.speeds.contention is not None:
        say(f"A busy neighbour slows an engine by {calibration.speeds.contention:.0%}.")
    say(grounds(calibration))
